"""What test_staging tries on a stand-in, on a real GPU. Two ranks share it, and pass for two hosts to NCCL."""

import os
import tempfile
import unittest

import braid_torch.compress
import braid_torch.hook
import ranks
import torch
import torch.distributed as dist
from ranks import check
from test_collectives import N
from test_staging import compare_with_cpu
from test_training import new_model, train
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

GPU = torch.device("cuda", 0)


def put(tensor):
    """Return a tensor on the GPU that the current stream fills only some milliseconds from now."""
    values = tensor.to(GPU)
    late = torch.zeros_like(values)
    torch.cuda._sleep(10_000_000)
    return late.copy_(values)


def assert_trains(attach=None, tolerance=1e-5):
    model = DistributedDataParallel(new_model().to(GPU), device_ids=[GPU], bucket_cap_mb=0.1)
    if attach:
        attach(model)
    got = train(model, [dist.get_rank()], device=GPU)
    assert_close([weight.cpu() for weight in got], train(new_model(), range(2)), rtol=0, atol=tolerance)


def run(backend, program, **options):
    def joined(rank):
        os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
        torch.cuda.set_device(GPU)
        dist.init_process_group(
            backend, store=dist.FileStore(f"{directory}/store", 2), rank=rank, world_size=2, **options
        )
        program(rank)

    with tempfile.TemporaryDirectory() as directory:
        ranks.run(2, joined, backend=None)


def assert_splits(rank):
    group = dist.split_group(split_ranks=[[0], [1]])
    for x in (torch.tensor([rank + 1.0]), put(torch.tensor([rank + 1.0]))):
        dist.all_reduce(x, group=group)
        check.assertEqual(x.item(), rank + 1)


# Unlike is_available, device_count leaves CUDA usable in a fork.
@unittest.skipUnless(torch.cuda.device_count(), "this needs a GPU")
class OnAGPU(unittest.TestCase):
    def test_every_operation(self):
        shapes = [(torch.float32, (1500, 3001)), (torch.bfloat16, (3, 2)), (torch.int64, (0, 3))]

        def program(rank):
            with torch.cuda.stream(torch.cuda.Stream()):
                compare_with_cpu(rank, put, torch.Tensor.cpu, shapes)

        ranks.run(N, program)

    def test_futures_and_sparse_tensors(self):
        def program(rank):
            with torch.cuda.stream(torch.cuda.Stream()):
                work = dist.all_reduce(put(torch.ones(5_000_000)), async_op=True)
                future = work.get_future().then(lambda done: (torch.cuda._sleep(100_000_000), done.value()[0] + 1)[1])
                check.assertEqual(future.wait().unique().tolist(), [3])
                dist.all_reduce(x := put(torch.eye(2)[rank]).to_sparse())
                check.assertEqual(x.to_dense().tolist(), [1, 1])

        run("braid", program)

    def test_ddp(self):
        def program(rank):
            assert_trains()
            assert_splits(rank)

        run("braid", program, device_id=GPU)

    def test_nccl_for_the_gpu_and_braid_for_the_cpu(self):
        def program(rank):
            assert_trains()
            before = dist.group.WORLD.counter("operations")
            dist.all_reduce(x := put(torch.ones(1)))
            check.assertEqual(dist.group.WORLD.counter("operations"), before)
            dist.all_reduce(y := torch.ones(1))
            check.assertEqual((x.item(), y.item(), dist.group.WORLD.counter("operations")), (2, 2, before + 1))
            assert_splits(rank)

        run("cpu:braid,cuda:nccl", program, device_id=GPU)

    def test_hooks_beside_nccl(self):
        def program(rank):
            assert_trains(braid_torch.hook.attach)
            assert_trains(braid_torch.compress.attach, tolerance=1e-3)

        run("nccl", program, device_id=GPU)
