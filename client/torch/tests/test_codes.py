"""Compressed sums. Each job sends too little for its ranks to try plain sums instead."""

import copy
import io
import unittest
import uuid

import braid_torch.compress
import numpy as np
import ranks
import torch
import torch.distributed as dist
from braid_torch import UsageError, arrays
from numpy.testing import assert_allclose, assert_array_equal
from ranks import check
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

N = 3
PACKETS = {"BRAID_TRANSPORT": "^shm"}


def squared_error(got, want):
    return float(((got - want) ** 2).sum() / (want**2).sum())


def new_model():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(7, 51), nn.Tanh(), nn.Linear(51, 51), nn.Tanh(), nn.Linear(51, 2))
    return DistributedDataParallel(layers, bucket_cap_mb=0.001)


def gradients(model, rank, scale=1.0):
    model.zero_grad()
    (scale * model(torch.randn(5, 7, generator=torch.Generator().manual_seed(rank))).square().mean()).backward()
    return torch.cat([p.grad.flatten() for p in model.parameters()])


def flat(state):
    return torch.cat(list(state.state_dict().values()))


class Codes(unittest.TestCase):
    def test_numpy(self):
        def program(rank):
            everyone = np.random.default_rng(1).standard_normal((N, N, 6000), np.float32)
            own, want = everyone[rank], everyone.sum(0)
            with arrays.join(rank, N, job=job, compress="int8") as group:
                check.assertTrue(1e-6 < squared_error(group.allreduce(own.copy()), want) < 4e-4)
                check.assertEqual(group.counter("coded_int8"), own.nbytes)
                assert_allclose(group.allreduce(own.copy(), compress="none"), want, atol=1e-5)
                check.assertTrue(1e-3 < squared_error(group.reduce_scatter(own, compress="int4"), want[rank]) < 6e-2)

                feedback, restored = arrays.Feedback(own.size), arrays.Feedback(own.size)
                got = group.reduce(own, compress="int4", feedback=feedback)
                left_out = group.allreduce(feedback.save(), compress="none")
                if rank == 0:
                    assert_allclose(got.ravel() + left_out, want.ravel(), atol=1e-4)
                restored.load(feedback.save())
                group.allreduce(own * (np.inf if rank == 1 else 1), feedback=restored)
                assert_array_equal(restored.save(), feedback.save())

                check.assertRaisesRegex(UsageError, "not one of", group.allreduce, own, compress="fp8")
                check.assertRaisesRegex(UsageError, "18000 elements", group.allreduce, own[0], feedback=feedback)
                check.assertRaisesRegex(UsageError, "18000 elements", feedback.load, own[0])
                check.assertRaisesRegex(UsageError, "not a number", arrays.Feedback, -1)
                check.assertRaises(TypeError, copy.deepcopy, feedback)

        job = uuid.uuid4().hex
        ranks.run(N, program, backend=None, **PACKETS)

    def test_hook_loses_nothing_across_new_buckets_and_checkpoints(self):
        def program(rank):
            want, total, file = gradients(new_model(), rank), 0, io.BytesIO()
            for resumed in (False, True):
                model = new_model()
                state = braid_torch.compress.attach(model, "int4")
                if resumed:
                    state.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
                for _ in range(3):
                    got = gradients(model, rank)
                    check.assertGreater(squared_error(got, want), 1e-4)
                    total += got
                torch.save(state.state_dict(), file := io.BytesIO())
            dist.all_reduce(left_out := flat(state))
            assert_close(total + left_out / N, 6 * want, rtol=0, atol=1e-5)
            check.assertGreaterEqual(state.group.counter("coded_int4"), 3 * want.nbytes)

            before = flat(state)
            check.assertFalse(gradients(model, rank, torch.inf if rank == 1 else 1).isfinite().any())
            check.assertTrue(torch.equal(flat(state), before))
            check.assertRaisesRegex(UsageError, "another model's", state.load_state_dict, {})
            short = {name: values[1:] for name, values in state.state_dict().items()}
            check.assertRaisesRegex(UsageError, "0.weight must be 357", state.load_state_dict, short)

        for backend in ("braid", "gloo"):
            ranks.run(N, program, backend=backend, **PACKETS)
