"""Going on after a lost rank, and taking in replacements."""

import itertools
import os
import signal
import tempfile
import threading
import time
import unittest
import uuid
from datetime import timedelta
from pathlib import Path
from unittest import mock

import braid_torch
import braid_torch.hook
import numpy as np
import ranks
import torch
import torch.distributed as dist
from braid_torch import _default_group, _meeting, arrays, elastic
from ranks import check
from torch import nn
from torch.nn.parallel import DistributedDataParallel

STEPS = 8


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def leave():
    """End as a rank does whose program fails. The others need not wait for its silence."""
    dist.destroy_process_group()
    die()


def new_state(seed):
    torch.manual_seed(seed)
    module = nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 1)).double()
    optimiser = torch.optim.Adam(module.parameters(), lr=0.1)
    return module, optimiser, torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.8)


def loss_at(model, step):
    """All ranks have the same batch, so any number of them should learn what one process does."""
    batch = torch.randn(16, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(step))
    return (model(batch) - batch[:, :1]).square().mean()


def learnt(module):
    return {name: value.tolist() for name, value in module.state_dict().items()}


def assert_as_if_undisturbed(results):
    module, optimiser, schedule = new_state(0)
    for step in range(STEPS):
        optimiser.zero_grad()
        loss_at(module, step).backward()
        optimiser.step()
        schedule.step()
    for result in results:
        check.assertEqual(result, results[0])
    for name, value in module.state_dict().items():
        torch.testing.assert_close(torch.tensor(results[0][name], dtype=value.dtype), value, msg=name)


class Training(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def join(self, rank, size, store="store"):
        """Ranks beyond the size are replacements."""
        if rank >= size:
            os.environ["BRAID_REPLACEMENT"] = "1"
        store = dist.FileStore(str(self.directory / store))
        elastic.init_process_group(self.directory / "ticket", store=store, rank=rank, world_size=size)

    def test_the_furthest_rank_leads_when_a_step_completes_on_it_alone(self):
        def program(rank):
            module, *rest = new_state(rank)
            training = elastic.Training(module, *rest)

            def backward(model):
                loss_at(model, training.steps).backward()
                if training.steps == 3 and dist.get_world_size() == 4:
                    if rank == 1:
                        ranks.until(ahead.is_set)
                        die()
                    if rank == 0:
                        dist.recv(torch.zeros(1), 1)
                    if rank == 2:  # a future's error is a plain RuntimeError
                        dist.irecv(torch.zeros(1), 1).get_future().wait()

            made = []
            for _ in training.run(backward, STEPS):
                made.append(training.steps)
                if training.steps == 4:
                    ahead.set()
            check.assertEqual(4 in made, rank == 3)
            check.assertEqual(elastic.origin(), [0, 2, 3])
            return learnt(module)

        ahead = ranks.fork.Event()
        results = ranks.run(4, program, dying=[1], BRAID_DEAD_AFTER="3s")
        assert_as_if_undisturbed([results[0], *results[2:]])

    def test_rank_zero_is_replaced_until_none_of_the_first_ranks_is_left(self):
        """Each loss comes after the forward pass has moved BatchNorm's buffers."""

        def wrap(module):
            model = DistributedDataParallel(module, bucket_cap_mb=1e-4)
            braid_torch.hook.attach(model)  # a new group, so it needs a store
            return model

        def program(rank):
            module, *rest = new_state(rank)
            if rank >= 3:
                ranks.until(gone[rank - 3].is_set)
            self.join(rank, 3)
            training = elastic.Training(module, *rest, wrap=wrap, admit_every=2)

            def backward(model):
                while training.steps % 2 and dist.get_world_size() < 3 and not elastic.waiting():
                    time.sleep(0.01)
                loss = loss_at(model, training.steps)
                if rank < 3 and training.steps == 2 * rank + 1:
                    check.assertEqual((dist.get_rank(), dist.get_world_size()), (0, 3))
                    gone[rank].set()
                    leave()
                loss.backward()

            for _ in training.run(backward, STEPS):
                pass
            check.assertEqual((dist.get_rank(), dist.get_world_size()), (rank - 3, 3))
            return learnt(module)

        gone = [ranks.fork.Event() for _ in range(3)]
        assert_as_if_undisturbed(ranks.run(6, program, backend=None, dying=range(3))[3:])

    def test_a_loss_while_the_state_is_handed_over(self):
        def program(rank):
            class Fatal:
                def state_dict(self):
                    if rank == 0 and dist.get_world_size() == 4:
                        leave()
                    return {"from": rank}

                def load_state_dict(self, state):
                    sources.append(state["from"])

            sources = []
            module, *rest = new_state(0 if rank == 1 else 1)
            training = elastic.Training(module, *rest, carried=[Fatal()])
            for _ in training.run(lambda model: loss_at(model, training.steps).backward(), STEPS):
                pass
            check.assertEqual(sources, [] if rank == 1 else [1])
            return learnt(module)

        assert_as_if_undisturbed(ranks.run(4, program, dying=[0])[1:])

    def test_a_ranks_own_error_is_raised_there_and_the_others_go_on(self):
        def program(rank):
            module, *rest = new_state(0)
            training = elastic.Training(module, *rest)

            def backward(model):
                loss = loss_at(model, training.steps)
                if rank == 2 and training.steps == 1:
                    torch.ones(2) @ torch.ones(3)
                loss.backward()

            if rank == 2:
                return check.assertRaisesRegex(RuntimeError, "inconsistent", list, training.run(backward, STEPS))
            list(training.run(backward, STEPS))
            check.assertRaisesRegex(braid_torch.UsageError, "once", list, training.run(backward, STEPS))
            return learnt(module)

        assert_as_if_undisturbed(ranks.run(3, program)[:2])

    def test_a_replacement_with_another_plan_is_refused_and_the_job_goes_on(self):
        def program(rank):
            module, *rest = new_state(0)
            if rank == 2:
                ranks.until(begun.is_set)
            self.join(rank, 2)
            training = elastic.Training(module, *rest, admit_every=3 if rank == 2 else 2)

            def backward(model):
                if training.steps == 1:
                    begun.set()
                    ranks.until(elastic.waiting)
                loss_at(model, training.steps).backward()

            if rank == 2:
                check.assertRaisesRegex(braid_torch.UsageError, "admit_every", list, training.run(backward, STEPS))
                return ranks.until(finished.is_set)
            list(training.run(backward, STEPS))
            finished.set()
            return learnt(module)

        begun, finished = ranks.fork.Event(), ranks.fork.Event()
        assert_as_if_undisturbed(ranks.run(3, program, backend=None, BRAID_TIMEOUT="1h")[:2])

    def test_a_fault_that_always_comes_back_ends_the_run(self):
        def program(rank):
            training, attempts = elastic.Training(*new_state(0)), itertools.count()

            def backward(_):
                next(attempts)
                raise braid_torch.AbortError("again")

            with check.assertLogs("braid_torch.elastic"):
                check.assertRaises(braid_torch.BraidError, list, training.run(backward, STEPS))
            return next(attempts)

        self.assertEqual(ranks.run(1, program), [4])

    def test_a_ticket_file_serves_one_job(self):
        def program(rank):
            if rank < 2:
                self.join(rank, 2)
                dist.barrier()
                if rank == 0:
                    leave()
                check.assertRaises(braid_torch.RankLostError, dist.barrier)
                running.set()
                return ranks.until(refused.is_set)
            ranks.until(running.is_set)
            ticket = (self.directory / "ticket").read_bytes()
            check.assertRaisesRegex(braid_torch.UsageError, "a job that is running", self.join, 0, 1, "second store")
            check.assertFalse(dist.is_initialized())
            check.assertEqual((self.directory / "ticket").read_bytes(), ticket)
            refused.set()

        running, refused = ranks.fork.Event(), ranks.fork.Event()
        ranks.run(3, program, backend=None, dying=[0])


class Groups(unittest.TestCase):
    def test_ranks_that_met_by_name_are_replaced_and_make_groups_of_any_backend(self):
        def program(rank):
            os.environ.update({"BRAID_RANK": str(rank)} if rank < 3 else {"BRAID_REPLACEMENT": "1"})
            elastic.init_process_group()
            if rank < 3:
                pair = dist.new_group([1, 2])
                made.wait()
                if rank == 0:
                    leave()
                # Rank 2 waits in a group that has lost nobody, until rank 1 shrinks.
                check.assertRaises(braid_torch.BraidError, dist.barrier, pair if rank == 2 else None)
                check.assertEqual(elastic.shrink_group().size(), 2)
                ranks.until(elastic.waiting)
                elastic.grow_group()
                check.assertEqual(elastic.origin(), [0, 1, -1])
            sums = []
            for backend in ("braid", "gloo"):
                group, value = dist.new_group([1, 2], backend=backend), torch.tensor([1 << rank])
                if dist.get_rank() > 0:
                    dist.all_reduce(value, group=group)
                sums.append(value.item())
            dist.barrier()  # rank 0 has the store
            return sums

        made = ranks.fork.Barrier(3)
        results = ranks.run(4, program, backend=None, dying=[0], BRAID_WORLD_SIZE="3", BRAID_JOB=uuid.uuid4().hex)
        self.assertEqual(results, [None, [2, 2], [12, 12], [12, 12]])

    def test_a_numpy_group_replaces_rank_zero(self):
        def program(rank):
            group = arrays.join(rank, 3, job=job, replacement=rank == 3)
            if rank == 0:
                joined.wait()
                return group.close()
            if rank < 3:
                joined.wait()
                check.assertRaises(braid_torch.RankLostError, group.barrier)
                group = group.shrink()
                ranks.until(group.waiting)
                group = group.grow()
                check.assertEqual(group.origin(), [0, 1, -1])
            with group:
                return group.allgather(np.array(rank)).tolist()

        job, joined = uuid.uuid4().hex, ranks.fork.Barrier(3)
        self.assertEqual(ranks.run(4, program, backend=None)[1:], [[1, 2, 3]] * 3)

    def test_ctrl_c_ends_a_shrink(self):
        def program(rank):
            if rank > 0:
                return ranks.until(interrupted.is_set)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with check.assertRaises(KeyboardInterrupt):
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                elastic.shrink_group()
            interrupted.set()

        interrupted = ranks.fork.Event()
        ranks.run(2, program)

    def test_braid_timeout_limits_the_wait_for_rank_zero(self):
        def program(_):
            with check.assertRaises(braid_torch.LateRankError) as late:
                dist.init_process_group("braid", store=dist.HashStore(), rank=1, world_size=2, timeout=timedelta(1))
            return late.exception.ranks

        self.assertEqual(ranks.run(1, program, backend=None, BRAID_TIMEOUT="100ms"), [(0,)])

    def test_quotes_round_a_variable_count_for_nothing(self):
        def program(_):
            check.assertEqual(_meeting.settings(0, 2, timedelta(seconds=1))["timeout_ms"], 1000)
            stores = mock.Mock(return_value=dist.HashStore())
            with mock.patch.object(_default_group, "GroupStore", stores):
                elastic.init_process_group()
            check.assertTrue(stores.call_args.kwargs["local"])
            dist.destroy_process_group()

            os.environ["BRAID_REPLACEMENT"] = ' "1" '
            with tempfile.TemporaryDirectory() as directory, mock.patch.dict(os.environ, BRAID_TIMEOUT="'100ms'"):
                check.assertRaises(braid_torch.LateRankError, elastic.init_process_group, Path(directory, "ticket"))

        ranks.run(1, program, backend=None, BRAID_TIMEOUT='""', BRAID_KEY_FILE="''")

    def test_refusals(self):
        def program(_):
            for words, call, arguments in (
                ("only backend", elastic.shrink_group, {}),
                ("BRAID_ variables", elastic.init_process_group, {"rank": 0}),
                ("cannot keep a ticket", elastic.init_process_group, {"ticket_file": "/dev/null/ticket"}),
            ):
                check.assertRaisesRegex(braid_torch.UsageError, words, call, **arguments)

        ranks.run(1, program, backend=None)
