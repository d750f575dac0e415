"""Every collective, type and op against Gloo, and what Gloo lacks against arithmetic."""

import itertools
import tempfile
import threading
import unittest
from datetime import timedelta
from unittest import mock

import braid_torch
import ranks
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from braid_torch._connection import Connection
from ranks import check
from torch.distributed import ReduceOp
from torch.multiprocessing.reductions import StorageWeakRef
from torch.testing import assert_close

N = 3
TYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
TYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64]
OPS = ["SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"]


def values(rank, dtype, *shape):
    random = torch.Generator().manual_seed(rank)
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, generator=random, dtype=torch.complex128 if dtype.is_complex else None).to(dtype)
    return torch.randint(0, 2 if dtype == torch.bool else 2**62, shape, generator=random).to(dtype)


def strided(tensor):
    return tensor.new_zeros((*tensor.shape, 2))[..., 1].copy_(tensor)


def transposed(tensor):
    return tensor.mT.contiguous().mT


# Each case takes a group, this rank's N parts, and a function that lays a tensor out; it returns the results.


def all_reduce(group, parts, lay, op):
    dist.all_reduce(out := lay(parts[0]), op, group)
    return [out]


def reduce(group, parts, lay, op):
    dist.reduce(out := lay(parts[0]), 1, op, group)
    return [out] if dist.get_rank() == 1 else []


def reduce_scatter(group, parts, lay, op):
    dist.reduce_scatter(out := lay(torch.zeros_like(parts[0])), list(map(lay, parts)), op, group)
    return [out]


def reduce_scatter_single(group, parts, lay, op):
    dist.reduce_scatter_single(out := lay(torch.zeros_like(parts[0])), lay(torch.cat(parts)), op, group)
    return [out]


def blanks(parts, lay):
    return [lay(torch.zeros_like(part)) for part in parts]


def broadcast(group, parts, lay):
    dist.broadcast(out := lay(parts[0]), 2, group)
    return [out]


def all_gather(group, parts, lay):
    dist.all_gather(out := blanks(parts, lay), lay(parts[0]), group)
    return out


def all_gather_single(group, parts, lay):
    dist.all_gather_single(out := lay(torch.cat(parts)), lay(parts[1]), group)
    return [out]


def gather(group, parts, lay):
    dist.gather(lay(parts[0]), out := blanks(parts, lay) if dist.get_rank() == 1 else None, 1, group)
    return out or []


def scatter(group, parts, lay):
    dist.scatter(out := blanks(parts, lay)[0], list(map(lay, parts)) if dist.get_rank() == 2 else None, 2, group)
    return [out]


def all_to_all(group, parts, lay):
    dist.all_to_all(out := blanks(parts, lay), list(map(lay, parts)), group)
    return out


def all_to_all_single(group, parts, lay):
    dist.all_to_all_single(out := lay(torch.zeros_like(torch.cat(parts))), lay(torch.cat(parts)), group=group)
    return [out]


def ring(group, parts, lay):
    rank, out = dist.get_rank(), blanks(parts, lay)[0]
    sending = dist.isend(lay(parts[0]), (rank + 1) % N, group, tag=7)
    dist.recv(out, (rank - 1) % N, group, tag=7)
    sending.wait()
    return [out]


def cut(parts, lay, rows):
    return [lay(part[: len(part) * count // N]) for part, count in zip(parts, rows, strict=True)]


def uneven_all_gather(group, parts, lay):
    dist.all_gather(out := cut(parts, lay, [3, 0, 1]), cut(parts, lay, [3, 0, 1])[dist.get_rank()], group)
    return out


def uneven_reduce_scatter(group, parts, lay):
    dist.reduce_scatter(out := cut(parts, lay, [1, 3, 0])[dist.get_rank()], cut(parts, lay, [1, 3, 0]), group=group)
    return [out]


def uneven_all_to_all(group, parts, lay):
    dist.all_to_all(out := cut(parts, lay, [dist.get_rank()] * N), cut(parts, lay, range(N)), group)
    return out


UNEVEN = [uneven_all_gather, uneven_reduce_scatter, uneven_all_to_all]
REDUCTIONS = [all_reduce, reduce, reduce_scatter, reduce_scatter_single]
COPIES = [broadcast, all_gather, all_gather_single, gather, scatter, all_to_all, all_to_all_single, ring]
CASES = [(case, ()) for case in COPIES] + [(case, (getattr(ReduceOp, op),)) for case in REDUCTIONS for op in OPS]


def compare_with_gloo(rank):
    """Return the cases that were compared. Gloo gets contiguous tensors, since it misreads some others."""
    gloo, compared = dist.new_group(backend="gloo"), set()
    small = itertools.product(TYPES, [(5, 7), (0, 3)])
    for (dtype, shape), (case, op) in itertools.product([*small, (torch.int64, (90, 101))], CASES):
        parts, name = list(values(rank, dtype, N, *shape)), " ".join([case.__name__, *(o.name for o in op), str(dtype)])
        if op == (ReduceOp.AVG,) and not (dtype.is_floating_point or dtype.is_complex):
            continue
        if ranks.OLDEST and case in (reduce_scatter, reduce_scatter_single) and op != (ReduceOp.SUM,):
            continue  # that Gloo sums whatever the op
        try:
            want = case(gloo, parts, torch.clone, *op)
        except (RuntimeError, ValueError):
            continue
        if op and not shape[0] and f"{name} (5, 7)" not in compared:
            continue  # Gloo lacks it, and with nothing to reduce has not noticed
        rounding = 8 * torch.finfo(dtype).eps if op and (dtype.is_floating_point or dtype.is_complex) else 0
        for lay in (torch.clone, strided, transposed) if shape[0] else (torch.clone,):
            got = case(None, parts, lay, *op)
            if len(got) != len(want) or not all(map(torch.equal, got, want)):
                assert_close(got, want, rtol=rounding, atol=rounding, msg=lambda text, name=name: f"{name}: {text}")
        compared.add(f"{name} {shape}")
    return compared


class Collectives(unittest.TestCase):
    def test_results_are_gloos(self):
        with ranks.switchd() as (_, address):
            compared = ranks.run(N, compare_with_gloo, BRAID_SWITCH=address, BRAID_TRANSPORT="^shm")[0]
        print(f"{len(compared)} cases agree with Gloo")
        lacking = [all_to_all, reduce_scatter, reduce_scatter_single] if ranks.OLDEST else []
        copies, reductions = ([case for case in cases if case not in lacking] for cases in (COPIES, REDUCTIONS))
        for case, shape in itertools.product(copies, ["(5, 7)", "(0, 3)"]):
            self.assertIn(f"{case.__name__} torch.float32 {shape}", compared)
        for case, what in itertools.product(reductions, ["SUM torch.bfloat16", "BXOR torch.int32", "MAX torch.bool"]):
            self.assertIn(f"{case.__name__} {what} (5, 7)", compared)

    def test_what_gloo_lacks(self):
        def program(rank):
            for dtype in (torch.int16, torch.uint16, torch.uint64, torch.float8_e4m3fn, torch.complex128):
                out, own = torch.empty(N, dtype=dtype), torch.tensor([rank]).to(dtype)
                dist.all_gather_single(out, own)
                check.assertEqual(out.tolist(), [0, 1, 2])
            x = torch.full((4,), rank + 1.0)
            dist.all_reduce(x, dist._make_nccl_premul_sum(0.5))
            check.assertEqual(x.tolist(), [3] * 4)
            dist.all_reduce(scalar := torch.tensor(rank + 1.0, requires_grad=True), ReduceOp.AVG)
            check.assertEqual(scalar.item(), 2)
            dist.group.WORLD.broadcast([z := torch.tensor([rank + 2j]).conj()], dist.BroadcastOptions()).wait()
            check.assertEqual(z.tolist(), [-2j])
            dist.group.WORLD.gather_single(out := torch.zeros(N, dtype=torch.int64), torch.tensor([rank]), 1).wait()
            check.assertEqual(out.tolist(), [0, 1, 2] if rank == 1 else [0, 0, 0])

            dist.all_gather(out := [torch.empty(r) for r in range(N)], torch.full((rank,), rank + 0.0))
            check.assertEqual([part.tolist() for part in out], [[], [1], [2, 2]])
            dist.reduce_scatter(out := torch.empty(rank), [torch.full((r,), rank + 1.0) for r in range(N)])
            check.assertEqual(out.tolist(), [6] * rank)
            dist.gather(out, parts := [torch.empty(r) for r in range(N)] if rank == 2 else None, 2)
            check.assertEqual([part.tolist() for part in parts or []], [[], [6], [6, 6]] if rank == 2 else [])
            dist.scatter(out, [torch.full((r,), r + 0.5) for r in range(N)] if rank == 0 else None, 0)
            check.assertEqual(out.tolist(), [rank + 0.5] * rank)

        ranks.run(N, program)

    def test_uneven_all_to_all_keeps_clear_of_messages(self):
        def program(rank):
            sending = dist.isend(torch.full((1, 2), -1), 1) if rank == 0 else None
            out = strided(torch.zeros(N * rank, 2, dtype=torch.int64))
            dist.all_to_all_single(out, torch.arange(6).view(3, 2) + 10 * rank, [rank] * N, [0, 1, 2])
            rows = torch.arange(6).view(3, 2)[[slice(0), slice(1), slice(1, 3)][rank]]
            assert_close(out, torch.cat([rows + 10 * r for r in range(N)]))
            if rank == 1:
                dist.recv(out := torch.zeros(1, 2, dtype=torch.int64), 0)
                check.assertEqual(out.tolist(), [[-1, -1]])
            elif sending:
                sending.wait()

        ranks.run(N, program)

    def test_contiguous_tensors_are_not_copied(self):
        def program(rank):
            whole = torch.zeros(2, 40_000)
            whole[rank] = rank + 1
            with mock.patch.object(Connection, "start", autospec=True, side_effect=Connection.start) as start:
                dist.all_gather_single(whole.view(-1), whole[rank])
                dist.all_reduce(whole)
                dist.all_gather(list(whole), whole[rank])
            first, second, rows = (call.args[2] for call in start.call_args_list)
            check.assertEqual([first, second, *rows], [whole.data_ptr()] * 3 + [whole[1].data_ptr()])
            check.assertEqual(whole[:, -1].tolist(), [2, 4])

        ranks.run(2, program)

    def test_asynchronous_work(self):
        def program(rank):
            first = strided(torch.ones(9))
            if rank == 0:
                work = dist.all_reduce(first, async_op=True)
                check.assertFalse(work.is_completed())
                check.assertRaises(TimeoutError, work.wait, timedelta(milliseconds=20))
                dist.send(first.new_zeros(1), 1)
            else:
                dist.recv(first.new_zeros(1), 0)
                work = dist.all_reduce(first, async_op=True)
            nested = work.get_future().then(lambda f: dist.all_reduce(f.value()[0], async_op=True).get_future().wait())
            check.assertEqual(nested.wait()[0].tolist(), [4] * 9)
            check.assertIs(work.get_future().wait()[0], first)

            tensors = [strided(torch.full((100,), i)) for i in range(50)]
            for tensor in tensors:
                dist.all_reduce(tensor, async_op=True)  # nobody waits for these
                dist.all_reduce(torch.ones(50_000), async_op=True)  # or keeps these
            dist.barrier(async_op=True).get_future().wait()
            check.assertEqual([tensor[-1].item() for tensor in tensors], list(range(0, 100, 2)))

            check.assertEqual(functional.all_reduce(torch.ones(2), "sum", dist.group.WORLD).tolist(), [2, 2])
            with dist._coalescing_manager():
                dist.all_reduce(tensors[1])
                dist.all_reduce(tensors[2])
            ops = [dist.P2POp(dist.isend, tensors[1 + rank], 1 - rank), dist.P2POp(dist.irecv, tensors[0], 1 - rank)]
            for work in dist.batch_isend_irecv(ops):
                work.wait()
            check.assertEqual(tensors[0][0].item(), [8, 4][rank])

        ranks.run(2, program)

    def test_a_waiting_receive_holds_up_no_other_message(self):
        def program(rank):
            last = dist.irecv(torch.ones(1), 1 - rank, tag=9).get_future()
            sent = []
            for i in range(200):
                dist.isend(message := torch.tensor([i]), 1 - rank)  # nobody waits for these
                sent.append(StorageWeakRef(message.untyped_storage()))
                check.assertEqual(dist.irecv(strided(torch.tensor([0])), 1 - rank).get_future().wait()[0].item(), i)
            check.assertGreater(sum(storage.expired() for storage in sent), 100)
            dist.send(torch.full((1,), 7.0), 1 - rank, tag=9)
            check.assertEqual(last.wait()[0].item(), 7)
            dist.barrier()

        ranks.run(2, program)

    def test_objects_and_subgroups(self):
        def program(rank):
            dist.all_gather_object(out := [None] * N, {"rank": "x" * rank})
            check.assertEqual(out, [{"rank": "x" * r} for r in range(N)])
            dist.broadcast_object_list(out := [rank, str(rank)], 1)
            check.assertEqual(out, [1, "1"])
            dist.gather_object([rank] * rank, out := [None] * N if rank == 2 else None, 2)
            check.assertEqual(out, [[], [1], [2, 2]] if rank == 2 else None)
            dist.scatter_object_list(out := [None], ["a", "bb", "ccc"], 0)
            check.assertEqual(out, ["abc"[rank] * (rank + 1)])

            for members in ([0, 2], [1, 2], [1], [0, 2]):
                group = dist.new_group(members)
                if rank in members:
                    check.assertEqual(dist.get_backend(group), "braid")
                    dist.all_reduce(bits := torch.tensor([1 << rank]), group=group)
                    check.assertEqual(bits.item(), sum(1 << r for r in members))
                    dist.broadcast(own := torch.tensor([rank]), members[-1], group)
                    check.assertEqual(own.item(), members[-1])
                    dist.destroy_process_group(group)

        ranks.run(N, program)

    def test_a_store_can_be_used_again(self):
        def program(rank):
            store = dist.FileStore(f"{directory}/store")
            store.add("default_pg/0//cpu//braid/drawn", rank)  # as left by a rank that died while it was joining
            for _ in range(4):
                dist.init_process_group("braid", store=store, rank=rank, world_size=N)
                dist.all_reduce(one := torch.ones(1))
                check.assertEqual(one.item(), N)
                dist.destroy_process_group()

        with tempfile.TemporaryDirectory() as directory:
            ranks.run(N, program, backend=None)

    def test_an_average_of_integers_rounds_towards_zero(self):
        """Lightning averages its batch sizes so, on any backend that is not Gloo."""

        def program(rank):
            mine, want = torch.tensor([[3, -3], [4, 7]]) + rank, torch.tensor([[3, -2], [4, 7]])
            dist.all_reduce(got := mine.int().t(), ReduceOp.AVG)
            assert_close(got, want.int().t())
            dist.reduce(got := mine.clone(), 1, ReduceOp.AVG)
            assert_close(got, want if rank == 1 else mine)
            sizes = [1, 3]
            dist.reduce_scatter(got := torch.empty(sizes[rank]).long(), list(mine.view(-1).split(sizes)), ReduceOp.AVG)
            assert_close(got, want.view(-1).split(sizes)[rank])

        ranks.run(2, program)

    def test_the_future_of_a_work_that_was_waited_for_is_done(self):
        def program(_):
            release = threading.Event()
            dist.group.WORLD._completer.add(release.wait)  # as a slow callback would hold it
            work = dist.all_reduce(torch.ones(1), async_op=True)
            work.wait()
            done = work.get_future().done()
            release.set()
            return done

        self.assertEqual(ranks.run(1, program), [True])

    def test_refusals_break_nothing(self):
        def program(rank):
            x = torch.ones(4)
            refusals = {
                "on meta, and Braid carries only CPU": lambda: dist.group.WORLD.allreduce([x.to("meta")]),
                "only all_reduce takes a sparse": lambda: dist.broadcast(x.to_sparse(), 0),
                "only be summed": lambda: dist.all_reduce(x.to_sparse(), ReduceOp.MAX),
                "would have to round": lambda: dist.all_reduce(x.short(), ReduceOp.AVG),
                "PREMUL_SUM is not defined on torch.int64": lambda: dist.all_reduce(
                    x.long(), dist._make_nccl_premul_sum(1.0)
                ),
                "BXOR is not defined on torch.float32": lambda: dist.all_reduce(x, ReduceOp.BXOR),
                "SUM is not defined on torch.float8": lambda: dist.all_reduce(x.to(torch.float8_e5m2)),
                "has 7 elements of torch.float32, and must have 8": lambda: dist.all_gather_single(torch.ones(7), x),
                "must have 8 of torch.float64": lambda: dist.reduce_scatter_single(x.double(), torch.ones(8)),
                "the list has 1 tensors": lambda: dist.all_gather([x], x),
                "does not split": lambda: dist.all_to_all_single(torch.ones(3), torch.ones(3)),
                "overlap": lambda: dist.all_to_all_single(x, x),
                "a tag is from 0": lambda: dist.irecv(x, 1, tag=-1),
                "no rank -1": lambda: dist.group.WORLD.recv([x], -1, 0),
                "one type": lambda: dist.group.WORLD.allgather([x, x.int()], x),
            }
            for words, call in refusals.items() if rank == 0 else ():
                check.assertRaisesRegex(braid_torch.UsageError, words, call)
            dist.all_reduce(x)
            check.assertEqual(x.tolist(), [2] * 4)

        ranks.run(2, program)
