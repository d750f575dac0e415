"""The NumPy calls."""

import itertools
import math
import subprocess
import sys
import unittest
import uuid

import braid_torch
import numpy as np
import ranks
import torch
from braid_torch import arrays
from numpy.testing import assert_array_equal, assert_equal
from ranks import check

N = 3
NUMBERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"]


def run(program):
    def joined(rank):
        with arrays.join(rank, N, job=job) as group:
            check.assertEqual((group.rank, group.size), (rank, N))
            program(group, rank)

    job = uuid.uuid4().hex
    ranks.run(N, joined, backend=None)


def everyones(dtype):
    return np.random.default_rng(1).integers(0, 9, (N, N, 4, 2)).astype(dtype)


class Arrays(unittest.TestCase):
    def test_reductions(self):
        def program(group, rank):
            for dtype in NUMBERS:
                inputs = everyones(dtype)
                for op, function in {"sum": np.add, "min": np.minimum, "max": np.maximum, "prod": np.multiply}.items():
                    want, own = function.reduce(inputs, dtype=dtype), inputs[rank]
                    assert_array_equal(group.reduce(own, op, 1), want if rank == 1 else None)
                    assert_array_equal(group.reduce_scatter(own, op), want[rank])
                    for array in (own.copy(), np.asfortranarray(own)):
                        check.assertIs(group.allreduce(array, op), array)
                        assert_array_equal(array, want)
            check.assertEqual(group.allreduce(np.array(rank + 1.0), "avg"), 2)
            check.assertEqual(group.allreduce(np.zeros((0, 2))).shape, (0, 2))

        run(program)

    def test_copies(self):
        def program(group, rank):
            for dtype in ("float32", "bool", "complex64", "U3", "datetime64[s]"):
                inputs = everyones(dtype)
                own, blank = inputs[rank], np.zeros((2, 4), dtype).T
                assert_array_equal(group.broadcast(own.copy()[:, ::2], 2), inputs[2][:, ::2])
                assert_array_equal(group.allgather(own.T), [array.T for array in inputs])
                assert_array_equal(group.gather(own, 1), inputs if rank == 1 else None)
                assert_array_equal(group.scatter(blank, own if rank == 2 else None, 2), inputs[2][rank])
                assert_array_equal(group.alltoall(own), inputs[:, rank])
                if rank == 0:
                    group.send(own[1], 2)
                elif rank == 2:
                    assert_array_equal(group.recv(blank, 0), inputs[0][1])
                group.barrier()

        run(program)

    def test_bitwise_and_logical_ops(self):
        def program(group, rank):
            for op, dtype in itertools.product(["and", "or", "xor"], ["int8", "uint64", "bool"]):
                inputs = (everyones("int64") // 3).astype(dtype)
                assert_array_equal(
                    group.allreduce(inputs[rank].copy(), op), getattr(np, f"logical_{op}").reduce(inputs)
                )
                if dtype != "bool":
                    want = getattr(np, f"bitwise_{op}").reduce(inputs)
                    assert_array_equal(group.allreduce(inputs[rank].copy(), f"bit_{op}"), want)

        run(program)

    def test_unequal_parts(self):
        def part(source, to, dtype):
            return np.full(((source + 2 * to) % 4, 2), 10 * source + to).astype(dtype)

        def blanks(like):
            return [np.zeros_like(array, order="F") for array in like]

        def program(group, rank):
            for dtype in ("U2", "float32"):
                sent, wanted = [part(rank, r, dtype) for r in range(N)], [part(r, rank, dtype) for r in range(N)]
                group.alltoallv(out := blanks(wanted), sent)
                assert_equal(out, wanted)
                group.gatherv(out := blanks(wanted) if rank == 1 else None, sent[1], root=1)
                assert_equal(out, wanted if rank == 1 else None)
                group.scatterv(out := blanks(wanted)[2], sent if rank == 2 else None, root=2)
                assert_equal(out, wanted[2])
                firsts = [part(r, 0, dtype) for r in range(N)]
                group.allgatherv(out := blanks(firsts), sent[0])
                assert_equal(out, firsts)
            assert_equal(group.reduce_scatterv([np.full(r, rank) for r in range(N)], "max"), np.full(rank, N - 1))

        run(program)

    def test_tags_and_probes(self):
        def program(group, rank):
            if rank > 0:
                group.send(np.full(rank, 1.5), 0, tag=10 + rank)
                return
            assert_equal(group.recv(np.zeros(2), None, tag=12), [1.5, 1.5])
            check.assertEqual(group.probe(), (1, 11, 1, 8))
            assert_equal(group.recv(np.zeros(1), 1, tag=None), [1.5])

        run(program)

    def test_a_changed_timeout(self):
        over = ranks.fork.Barrier(N)

        def program(group, rank):
            group.set_timeout(math.inf)
            group.barrier()
            over.wait()
            if rank == 0:
                group.set_timeout(0.1)
                check.assertRaises(braid_torch.LateRankError, group.barrier)
                check.assertGreater(group.stats()["Operations"], 0)
            over.wait()

        run(program)

    def test_halves(self):
        def program(_):
            values = np.random.default_rng(1).normal(size=(33, 7)).astype("float32").T
            assert_array_equal(halves := arrays.to_float16(values), values.astype("float16"), strict=True)
            assert_array_equal(arrays.from_float16(halves), halves.astype("float32"), strict=True)
            want = torch.tensor(values).bfloat16().float().numpy()
            assert_array_equal(arrays.from_bfloat16(arrays.to_bfloat16(values)), want, strict=True)
            check.assertRaisesRegex(braid_torch.UsageError, "not float64", arrays.to_float16, np.ones(1))

        ranks.run(1, program, backend=None)

    def test_refusals_and_shrinking(self):
        def program(group, rank):
            for words, call in {
                "read-only": lambda: group.allreduce(np.broadcast_to(1.0, 3)),
                "NumPy array": lambda: group.allreduce([1.0]),
                "cannot reduce bool": lambda: group.allreduce(np.ones(1, bool)),
                "swapped bytes": lambda: group.allreduce(np.ones(1, ">f4")),
                "hold objects": lambda: group.allgather(np.array([None])),
                "'mean' is not one of": lambda: group.allreduce(np.ones(1), "mean"),
                "does not have 3 entries": lambda: group.alltoall(np.ones(4)),
                "root's parts must be": lambda: group.scatter(np.ones(2), np.ones((N, 1)), rank),
                "out of range": lambda: group.broadcast(np.ones(1), 2**32),
                "a list of 3 arrays": lambda: group.allgatherv([np.ones(1)], np.ones(1)),
                "one type": lambda: group.allgatherv([np.ones(1)] * N, np.ones(1, int)),
                "no tag -1": lambda: group.recv(np.ones(1), 0, -1),
                "more than 0": lambda: group.set_timeout(math.nan),
            }.items():
                check.assertRaisesRegex(braid_torch.UsageError, words, call)
            if rank == 1:
                group.close()
                check.assertRaises(braid_torch.ClosedError, group.barrier)
                return
            check.assertRaisesRegex(braid_torch.RankLostError, "rank 1", group.barrier)
            with group.shrink() as rest:
                assert_array_equal(rest.allgather(np.array(rank)), [0, 2])

        run(program)

    def test_pytorch_is_not_needed(self):
        script = """
import sys
sys.modules["torch"] = None
import numpy, braid_torch.arrays
print(braid_torch.arrays.join().allreduce(numpy.ones(1)))
"""
        self.assertEqual(subprocess.check_output([sys.executable, "-c", script], text=True), "[1.]\n")
