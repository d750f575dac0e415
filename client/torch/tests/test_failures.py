"""Dead switches and ranks, unlike calls, Ctrl-C and forks."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from datetime import timedelta

import braid_torch
import ranks
import torch
import torch.distributed as dist
from ranks import check
from test_training import assert_learnt, new_model, train
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


def in_backward_pass(model, step, action):
    """Call action in mid-step, when the last layer's gradients are on their way and the first's are not."""
    steps = iter(range(10**9))
    model.module[0].weight.register_hook(lambda _: action() if next(steps) == step else None)


def interrupt_soon():
    """The timer's thread can only do this if the main one has let go of the GIL."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()


class Failures(unittest.TestCase):
    def test_training_outlives_switchd(self):
        def program(rank):
            world = dist.group.WORLD
            ranks.until(lambda: world.counter("switches") == 1)
            model = DistributedDataParallel(new_model(), bucket_cap_mb=0.1)
            if rank == 0:
                in_backward_pass(model, 2, lambda: os.kill(switchd.pid, signal.SIGKILL))
            assert_learnt(train(model, [rank]), 3)
            return world.counter("contributions") - world.counter("partials"), world.counter("switch_failures")

        with ranks.switchd() as (switchd, address):
            # Shared memory would keep the data away from the switch.
            merged, failures = zip(*ranks.run(3, program, BRAID_SWITCH=address, BRAID_TRANSPORT="^shm"), strict=True)
            self.assertEqual(switchd.wait(), -signal.SIGKILL)
        self.assertGreater(sum(merged), 0)
        self.assertGreater(sum(failures), 0)

    def test_a_killed_rank_stops_every_other_before_its_next_update(self):
        died_at = ranks.fork.Value("d")

        def die():
            died_at.value = time.monotonic()
            os.kill(os.getpid(), signal.SIGKILL)

        def program(rank):
            model = DistributedDataParallel(new_model(), bucket_cap_mb=0.1)
            worker = iter(DataLoader(range(9), num_workers=1))  # it inherits the rank's sockets
            next(worker)  # one that starts after its parent's death never notices it, and stays for ever
            if rank == 1:
                in_backward_pass(model, 3, die)
            with check.assertRaisesRegex(braid_torch.RankLostError, "rank 1") as raised:
                train(model, [rank], steps=9)
            took = time.monotonic() - died_at.value
            check.assertEqual(raised.exception.ranks, (1,))
            torch.testing.assert_close(list(model.parameters()), train(new_model(), range(3), steps=3))
            check.assertRaises(braid_torch.RankLostError, dist.barrier)
            del worker
            return took

        took = max(filter(None, ranks.run(3, program, dying=[1], BRAID_DEAD_AFTER="3s")))
        print(f"the last rank raised {took:.2f} s after the kill, with BRAID_DEAD_AFTER=3s")
        self.assertLess(took, 10, "that is the default, so the setting had no effect")

    def test_unlike_calls_name_the_odd_rank(self):
        def program(rank):
            with check.assertRaisesRegex(braid_torch.MismatchError, "rank 2 .* Sum on 5 float32") as raised:
                dist.all_reduce(torch.ones(4 + rank // 2))
            check.assertEqual(raised.exception.ranks, (2,))

        ranks.run(3, program)

    def test_a_future_carries_the_error(self):
        def program(rank):
            if rank == 0:
                future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
                dist.send(torch.ones(1), 1)
                check.assertRaisesRegex(RuntimeError, "AbortError.*rank 1", future.wait)
            else:
                dist.recv(torch.ones(1), 0)
                time.sleep(0.2)
                dist.group.WORLD.abort()

        ranks.run(2, program)

    def test_an_inherited_world_of_one_is_refused_under_mpirun(self):
        def program(_):
            with check.assertRaisesRegex(braid_torch.BraidError, "WORLD_SIZE says .* alone, but OMPI_COMM_WORLD_SIZE"):
                dist.init_process_group("braid")
            os.environ["BRAID_WORLD_SIZE"] = "1"
            dist.init_process_group("braid")
            del os.environ["BRAID_WORLD_SIZE"]
            dist.barrier(dist.new_group([0]))

        inherited = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
        ranks.run(1, program, backend=None, OMPI_COMM_WORLD_RANK="2", OMPI_COMM_WORLD_SIZE="4", **inherited)

    def test_late_ranks(self):
        over = ranks.fork.Barrier(2)

        def program(rank):
            if rank == 1:
                with check.assertRaisesRegex(braid_torch.LateRankError, "rank 0"):
                    dist.new_group(timeout=timedelta(milliseconds=100))
                options = dist.BarrierOptions()
                options.asyncOp, options.timeout = False, timedelta(milliseconds=100)
                check.assertRaises(braid_torch.LateRankError, dist.group.WORLD.barrier, options)
            over.wait()

        ranks.run(2, program)

    def test_monitored_barrier_names_the_late(self):
        over = ranks.fork.Barrier(2)

        def program(rank):
            dist.monitored_barrier()
            if rank == 0:
                with check.assertRaises(braid_torch.LateRankError) as raised:
                    dist.monitored_barrier(timeout=timedelta(milliseconds=100))
                check.assertEqual(raised.exception.ranks, (1,))
            over.wait()

        ranks.run(2, program)

    def test_ctrl_c_ends_a_wait_and_tells_the_peers(self):
        interrupted = ranks.fork.Barrier(2)

        def program(rank):
            groups = [dist.new_group(), dist.new_group()]
            model = DistributedDataParallel(new_model(), process_group=groups[1])
            for group, call in zip(groups, [lambda: dist.barrier(groups[0]), lambda: train(model, [0])], strict=True):
                if rank == 0:
                    with check.assertRaises(KeyboardInterrupt):
                        interrupt_soon()
                        call()
                interrupted.wait()
                if rank == 1:
                    check.assertRaisesRegex(braid_torch.AbortError, "rank 0", dist.recv, torch.ones(1), 0, group)
            if rank == 0:
                with check.assertRaises(KeyboardInterrupt):
                    interrupt_soon()
                    dist.new_group()

        ranks.run(2, program)

    def test_fork_workers_are_safe(self):
        class Probe:
            def __len__(self):
                return 4

            def __getitem__(self, index):
                check.assertRaisesRegex(braid_torch.UsageError, "forked", dist.barrier)
                dist.group.WORLD.abort()
                dist.group.WORLD.shutdown()
                return index

        def program(rank):
            for _ in range(2):
                for batch in DataLoader(Probe(), num_workers=2, multiprocessing_context="fork"):
                    dist.all_reduce(total := batch.clone(), async_op=True).get_future().wait()
                    check.assertEqual(total, 2 * batch)

        ranks.run(2, program)

    def test_exit_without_destroying_the_group(self):
        script = """
import sys, braid_torch, torch, torch.distributed as dist
dist.init_process_group("braid", init_method="file://" + sys.argv[1], rank=1, world_size=2)
dist.all_reduce(torch.ones(1_000_000), async_op=True).wait()
dist.irecv(torch.ones(1), 0).get_future()
"""

        def program(rank):
            dist.init_process_group("braid", init_method=f"file://{directory}/store", rank=0, world_size=2)
            dist.all_reduce(torch.ones(1_000_000))
            check.assertRaisesRegex(braid_torch.RankLostError, "closed the group", dist.barrier)

        with tempfile.TemporaryDirectory() as directory:
            other = subprocess.Popen([sys.executable, "-c", script, f"{directory}/store"])
            self.addCleanup(other.kill)
            ranks.run(1, program, backend=None)
            self.assertEqual(other.wait(ranks.PATIENCE), 0)
