"""A group gives back all that it held, however it ends."""

import contextlib
import gc
import os
import signal
import threading
import time
import unittest
import weakref
from datetime import timedelta
from pathlib import Path

import braid_torch
import ranks
import torch
import torch.distributed as dist
from braid_torch import arrays
from ranks import check


def descriptors():
    """Count all but UDP sockets: the default group keeps the endpoint, with all source ports that groups have tried."""
    rows = [row for table in Path("/proc/self/net").glob("udp*") for row in table.read_text().splitlines()[1:]]
    udp = {Path(f"socket:[{row.split()[9]}]") for row in rows}
    count = 0
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += link.readlink() not in udp
    return count


def holdings():
    """Count descriptors, Python's threads, and mappings of shared memory."""
    gc.collect()
    return (
        descriptors(),
        threading.active_count(),
        Path("/proc/self/maps").read_text().count("memfd:"),
    )


def rings_are_open():
    """Two processes open their rings when they first have much to send, and keep them while they share any group."""
    peer = 1 - dist.get_rank()
    for work in [dist.isend(torch.ones(100_000), peer), dist.irecv(torch.ones(100_000), peer)]:
        work.wait()
    dist.all_reduce(carried := torch.tensor(dist.group.WORLD.stats()["Shared"]), dist.ReduceOp.MIN)
    return carried > 0


def assert_gives_back(cycle):
    """The first cycle pays for what a process keeps for good, such as Go's poller."""
    if dist.is_initialized():
        ranks.until(rings_are_open)
    cycle()
    time.sleep(0.2)
    before = holdings()
    for _ in range(3):
        cycle()
    deadline = time.monotonic() + 20
    while any(now > then for now, then in zip(holdings(), before, strict=True)):
        check.assertLess(time.monotonic(), deadline, f"{before} has grown to {holdings()}")
        time.sleep(0.05)


def busy_group():
    """Make a group that has all its threads and its shared memory."""
    group, peer = dist.new_group(), 1 - dist.get_rank()
    dist.all_reduce(torch.ones(100_000), group=group, async_op=True).wait()
    dist.all_reduce(torch.ones(1).to_sparse(), group=group)
    for work in [dist.isend(torch.ones(1), peer, group), dist.irecv(torch.ones(1), peer, group)]:
        work.get_future().wait()
    dist.barrier()
    return group


class Leaks(unittest.TestCase):
    def test_an_aborted_group(self):
        def program(rank):
            remains = []

            def cycle():
                group, tensor = busy_group(), torch.ones(9)
                work = dist.irecv(tensor, 1 - rank, group)
                dist.barrier()
                if rank == 1:
                    check.assertRaisesRegex(braid_torch.AbortError, "rank 0", work.wait)
                dist.distributed_c10d._abort_process_group(group)
                check.assertRaises(braid_torch.AbortError, work.wait)
                check.assertRaises(braid_torch.AbortError, group.barrier)
                remains.extend([weakref.ref(group), weakref.ref(tensor)])

            assert_gives_back(cycle)
            ranks.until(lambda: holdings() and not any(ref() is not None for ref in remains))

        ranks.run(2, program)

    def test_abort_from_a_callback(self):
        def program(rank):
            def cycle():
                group = busy_group()
                future = dist.irecv(torch.ones(1), 1 - rank, group).get_future().then(lambda _: group.abort())
                dist.barrier()
                if rank == 0:
                    group.abort()
                future.wait()

            assert_gives_back(cycle)

        ranks.run(2, program)

    def test_abort_does_not_wait_for_a_frozen_rank(self):
        frozen = ranks.fork.Value("i")

        def program(rank):
            if rank == 1:
                frozen.value = os.getpid()
            dist.barrier()
            if rank == 1:
                os.kill(os.getpid(), signal.SIGSTOP)
                return
            ranks.until(lambda: "stopped" in Path(f"/proc/{frozen.value}/status").read_text())
            dist.group.WORLD.abort()
            os.kill(frozen.value, signal.SIGCONT)

        ranks.run(2, program, BRAID_DEAD_AFTER="1h")

    def test_a_broken_group_that_is_destroyed(self):
        def program(rank):
            def cycle():
                group = busy_group()
                check.assertRaises(braid_torch.MismatchError, dist.all_reduce, torch.ones(1 + rank), group=group)
                dist.destroy_process_group(group)

            assert_gives_back(cycle)

        ranks.run(2, program)

    def test_a_join_that_fails(self):
        def program(_):
            def cycle():
                for rank in range(2):
                    with check.assertRaises(braid_torch.LateRankError):
                        braid_torch.backend.ProcessGroupBraid(dist.HashStore(), rank, 2, timedelta(milliseconds=50))

            assert_gives_back(cycle)

        ranks.run(1, program, backend=None)

    def test_a_group_of_arrays_that_is_dropped(self):
        def program(rank):
            jobs = (f"leaks-{os.getppid()}-{n}" for n in range(9))
            assert_gives_back(lambda: arrays.join(rank, 2, job=next(jobs)).barrier())

        ranks.run(2, program, backend=None)
