"""CUDA tensors, and groups that share their devices with another backend, on a stand-in for the device."""

import contextlib
import itertools
import unittest
from unittest import mock

import braid_torch
import late_device
import ranks
import torch
import torch.distributed as dist
from braid_torch._connection import Connection
from braid_torch._feedback import FeedbackHandle
from late_device import DEVICE, get, put
from ranks import check
from test_collectives import COPIES, REDUCTIONS, UNEVEN, N, strided, values
from torch.distributed import ReduceOp
from torch.testing import assert_close


def run(size, program, piece_bytes=256, **options):
    def staged(rank):
        with late_device.installed(piece_bytes):
            return program(rank)

    return ranks.run(size, staged, **options)


def compare_with_cpu(rank, put, get, shapes):
    """Every operation must give on the device what it gives on the CPU."""
    cases = [(case, ()) for case in COPIES + UNEVEN] + [(case, (ReduceOp.SUM,)) for case in REDUCTIONS]
    for (case, op), (dtype, shape) in itertools.product(cases, shapes):
        parts = list((values(rank, torch.int64, N, *shape) % 50).to(dtype))
        want = case(None, parts, torch.clone, *op)
        for lay in (put, lambda tensor: strided(put(tensor))):
            got = [get(tensor) for tensor in case(None, parts, lay, *op)]
            assert_close(got, want, rtol=0, atol=0, msg=lambda text, case=case: f"{case.__name__}: {text}")


class Staging(unittest.TestCase):
    def test_every_operation(self):
        shapes = [(torch.float32, (37, 9)), (torch.bfloat16, (3, 2)), (torch.int64, (0, 3))]

        def program(rank):
            with late_device.stream(late_device.Stream()), mock.patch("braid_torch._collectives._PACK_BYTES", 64):
                compare_with_cpu(rank, put, get, shapes)

        run(N, program)

    def test_copies_overlap_the_network_in_bounded_memory(self):
        def program(rank):
            def start(connection, *arguments, plain=Connection.start, **named):
                late_device.log.append("start")
                return plain(connection, *arguments, **named)

            x = put(torch.arange(6400.0))
            with mock.patch.object(Connection, "start", start):
                dist.all_reduce(x)
            assert_close(get(x), 2 * torch.arange(6400.0))
            check.assertEqual(late_device.log.count("start"), 100)
            check.assertEqual(late_device.log[:9], [*["download", "start"] * 3, "upload", "download", "start"])
            check.assertLessEqual(late_device.most_pinned[0], 4 * 256)

        run(2, program)

    def test_calls_keep_their_order_and_do_not_wait(self):
        called = ranks.fork.Event()

        def program(rank):
            if rank == 0:
                late_device.current_stream().add(lambda: check.assertTrue(called.wait(ranks.PATIENCE / 2)))
            tensors = [(put if i % 2 == 0 else torch.clone)(torch.full((100 + i,), i)) for i in range(6)]
            works = []
            with late_device._running if rank == 0 else contextlib.nullcontext():  # nothing runs on rank 0's device
                for tensor in tensors:
                    works.append(dist.all_reduce(tensor, async_op=True))
                    if rank == 1:
                        works[-1].wait()
            if rank == 0:
                check.assertFalse(works[0].is_completed())
                called.set()
            check.assertIs(works[4].get_future().wait()[0], tensors[4])
            check.assertEqual(late_device.log.count(("future", [DEVICE])), 1)
            with late_device.stream(late_device.Stream()):
                check.assertEqual(get(tensors[4]).tolist(), [8] * 104)
            for i, (work, tensor) in enumerate(zip(works, tensors, strict=True)):
                work.wait()
                check.assertEqual((tensor if i % 2 else get(tensor)).tolist(), [2 * i] * (100 + i))

        run(2, program)

    def test_a_result_is_not_overtaken_by_earlier_kernels(self):
        def program(rank):
            x = put(torch.full((5,), rank + 1.0))
            dist.send(x, 1) if rank == 0 else dist.recv(x, 0)
            check.assertEqual(get(x).tolist(), [1] * 5)

        run(2, program)

    def test_feedback_and_scaling(self):
        def program(rank):
            x = put(torch.full((1000,), rank + 1.0))
            dist.group.WORLD.allreduce_coded(x, ReduceOp.SUM, "int8", FeedbackHandle(1000)).wait()
            assert_close(get(x), torch.full((1000,), 3.0), rtol=0.02, atol=0)
            dist.all_reduce(y := put(torch.full((300,), rank + 1.0)), dist._make_nccl_premul_sum(0.5))
            check.assertEqual(get(y).tolist(), [1.5] * 300)

        run(2, program)

    def test_nothing_touches_a_tensor_after_a_failure(self):
        def program(rank):
            if rank == 1:
                for _ in range(2):  # the first pieces
                    dist.all_reduce(torch.ones(64))
                dist.recv(torch.ones(1), 0)
                dist.group.WORLD.abort()
                return
            work = dist.all_reduce(put(torch.ones(4 * 64)), async_op=True)
            ranks.until(lambda: late_device.log.count("download") == 4 and late_device.streams[-1].queue)
            dist.isend(torch.ones(1), 1)
            check.assertRaises(braid_torch.AbortError, work.wait)
            check.assertFalse(any(stream.queue for stream in late_device.streams))

        run(2, program)

    def test_nothing_touches_a_tensor_after_a_failure_that_only_received(self):
        def program(rank):
            if rank == 1:
                for _ in range(2):  # the first pieces
                    dist.broadcast(torch.ones(64), 1)
                dist.recv(torch.ones(1), 0)
                dist.group.WORLD.abort()
                return
            work = dist.broadcast(put(torch.zeros(4 * 64)), 1, async_op=True)
            ranks.until(lambda: len(late_device.streams[-1].queue) == 3)  # its wait for the caller's, and two uploads
            dist.isend(torch.ones(1), 1)
            check.assertRaises(braid_torch.AbortError, work.wait)
            check.assertFalse(any(stream.queue for stream in late_device.streams))

        run(2, program)

    def test_refusals_break_nothing(self):
        def program(rank):
            x = put(torch.ones(4))
            if rank == 0:
                check.assertRaisesRegex(braid_torch.UsageError, "one device", dist.all_gather, [torch.ones(4)] * 2, x)
                check.assertRaises(braid_torch.UsageError, dist.group.WORLD.broadcast(x, 2).wait)
            dist.all_reduce(x)
            check.assertEqual(get(x).tolist(), [2] * 4)

        run(2, program)


def assert_shared(group, members):
    """CPU tensors must go to Gloo, and those of the device to Braid."""
    before, own = group.counter("operations"), torch.tensor([1 << dist.get_rank()])
    on_device = put(own)
    dist.all_reduce(own, group=group)
    dist.barrier(group) if group.bound_device_id is None else None
    check.assertEqual(group.counter("operations"), before)
    dist.all_reduce(on_device, group=group)
    check.assertGreater(group.counter("operations"), before)
    check.assertEqual([own.item(), get(on_device).item()], [sum(1 << rank for rank in members)] * 2)


class SharedGroups(unittest.TestCase):
    def test_in_either_order(self):
        def program(rank):
            assert_shared(dist.group.WORLD, range(3))
            group = dist.new_group([0, 2], backend="cpu:gloo,cuda:braid")
            if rank != 1:
                assert_shared(group, [0, 2])
                dist.destroy_process_group(group)
            group = dist.new_group(backend="cpu:braid,cuda:gloo", device_id=DEVICE)
            check.assertIsInstance(group._get_backend(DEVICE), dist.ProcessGroupGloo)
            check.assertEqual((group.bound_device_id, group._get_backend(DEVICE).size()), (DEVICE, 3))
            dist.all_gather_object(everyone := [None] * 3, rank, group)
            check.assertEqual(everyone, [0, 1, 2])
            check.assertGreater(group.counter("operations"), 0)
            check.assertEqual(list(dist.distributed_c10d._world.pg_names), [dist.group.WORLD, group])

        run(3, program, backend="cuda:braid,cpu:gloo")

    @unittest.skipUnless(hasattr(dist.ProcessGroup, "split_group"), "this PyTorch splits only NCCL's groups")
    def test_split_group(self):
        def program(rank):
            shared = dist.new_group(backend="cuda:braid,cpu:gloo")
            dist.group.WORLD.bound_device_id = DEVICE
            with (
                mock.patch.object(torch.accelerator, "is_available", lambda: True),
                mock.patch.object(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda")),
            ):
                plain = dist.split_group(split_ranks=[[0, 2], [1]])
                mixed = dist.split_group(shared, [[1, 2]])
            dist.all_reduce(x := put(torch.tensor([1 << rank])), group=plain)
            check.assertEqual(get(x).item(), [5, 2, 5][rank])
            check.assertEqual(dist.get_process_group_ranks(plain), [1] if rank == 1 else [0, 2])
            if rank > 0:
                assert_shared(mixed, [1, 2])
            else:
                check.assertNotIsInstance(mixed, dist.ProcessGroup)

        run(3, program)
