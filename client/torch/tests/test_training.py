"""What is built on the collectives: DDP, the hook, FSDP2 and distributed checkpoints."""

import tempfile
import unittest

import braid_torch.hook
import ranks
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from ranks import check
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close


def new_model(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(7, 301), nn.Tanh(), nn.Linear(301, 301), nn.Tanh(), nn.Linear(301, 2))


def train(model, shares, steps=4, device="cpu"):
    """Train on the data of the given ranks. One model with all of it must learn what the ranks do together."""
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
    for step in range(steps):
        batch = torch.cat([torch.randn(5, 7, generator=torch.Generator().manual_seed(100 * step + r)) for r in shares])
        batch = batch.to(device)
        optimiser.zero_grad()
        (model(batch) - batch[:, :2]).square().mean().backward()
        optimiser.step()
    return list(model.parameters())


def assert_learnt(weights, size, tolerance=1e-6):
    assert_close(weights, train(new_model(), range(size)), rtol=0, atol=tolerance)
    flat = nn.utils.parameters_to_vector(weights).detach()
    dist.all_gather(everyone := [torch.empty_like(flat) for _ in range(size)], flat)
    check.assertTrue(all(torch.equal(flat, other) for other in everyone))


def sharded(mesh, seed=0, **options):
    model = new_model(seed)
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh, **options)
    return model


class Training(unittest.TestCase):
    def test_ddp(self):
        def program(rank):
            for options in (
                {},
                {"bucket_cap_mb": 0.01, "gradient_as_bucket_view": True, "find_unused_parameters": True},
            ):
                model = new_model(seed=rank)
                model.register_buffer("flag", torch.tensor([rank == 0]))
                assert_learnt(train(DistributedDataParallel(model, **options), [rank]), 3)
                check.assertTrue(model.flag.item())

            model = DistributedDataParallel(new_model())
            with model.join():
                train(model, [rank], steps=1 + rank)
            return nn.utils.parameters_to_vector(model.parameters()).tolist()

        first, *others = ranks.run(3, program)
        self.assertTrue(all(first == other for other in others))

    def test_hook_beside_gloo(self):
        def program(rank):
            model = DistributedDataParallel(new_model(seed=rank), bucket_cap_mb=0.1)
            group = braid_torch.hook.attach(model)
            assert_learnt(train(model, [rank]), 3)
            check.assertGreaterEqual(group.counter("operations"), 4)

        ranks.run(3, program, backend="gloo")

    def test_fsdp2_and_checkpoint(self):
        def program(rank):
            mesh = init_device_mesh("cpu", (3,))
            model = sharded(mesh)
            weights = [weight.full_tensor() for weight in train(model, [rank])]
            assert_learnt(weights, 3)

            checkpoint.save(model.state_dict(), checkpoint_id=directory)
            state = sharded(mesh, seed=1).state_dict()
            checkpoint.load(state, checkpoint_id=directory)
            assert_close([weight.full_tensor() for weight in state.values()], weights, rtol=0, atol=0)

            spread = distribute_tensor(torch.arange(7.0) + rank, mesh, [Shard(0)])
            check.assertEqual(spread.full_tensor().tolist(), list(range(7)))

            model = sharded(mesh, mp_policy=MixedPrecisionPolicy(reduce_dtype=torch.bfloat16))
            assert_learnt([weight.full_tensor() for weight in train(model, [rank])], 3, tolerance=1e-3)

        with tempfile.TemporaryDirectory() as directory:
            ranks.run(3, program)

    def test_fsdp2_with_replicas_and_a_divide_factor(self):
        def program(rank):
            model = sharded(init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard")))
            assert_learnt([weight.full_tensor() for weight in train(model, [rank])], 4)

            model = fully_shard(new_model(), mesh=init_device_mesh("cpu", (4,)))
            model.set_gradient_divide_factor(4.000001)  # not the size, so it takes PREMUL_SUM
            assert_learnt([weight.full_tensor() for weight in train(model, [rank])], 4)

        ranks.run(4, program)
