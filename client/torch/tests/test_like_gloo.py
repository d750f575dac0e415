"""What programs do beyond the plain collectives. Each case runs on Gloo and on Braid, which must agree."""

import functools
import time
import unittest
import warnings
from datetime import timedelta

import braid_torch.compress
import ranks
import torch
import torch.distributed as dist
from ranks import check
from test_training import new_model, train
from torch import nn
from torch.distributed import ReduceOp
from torch.distributed.tensor.debug import CommDebugMode
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

N = 3


def like_gloo(case):
    """Make a test of case(group, rank), which returns tensors or numbers."""

    @functools.wraps(case)
    def test(_):
        def program(rank):
            gloo = dist.new_group(backend="gloo")
            want = case(gloo, rank)
            dist.barrier()
            got = case(dist.group.WORLD, rank)
            assert_close(got, want)
            dist.barrier()
            return got is not None

        check.assertTrue(any(ranks.run(N, program)))

    return test


class Traced(nn.Module):
    """The compiler passes over a model that has no code but PyTorch's."""

    def __init__(self):
        super().__init__()
        self.layers = new_model()
        self.register_buffer("scale", torch.ones(1))

    def forward(self, batch):
        return self.scale * self.layers(batch)


class Sparse(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.head = nn.Embedding(50, 4, sparse=True), nn.Linear(4, 1)

    def forward(self, words):
        return self.head(self.table(words)).square().mean()


def train_sparse(model, rank):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(3):
        optimiser.zero_grad()
        model(torch.tensor([step, 7, 7, *range(10 + rank, 10 + 3 * rank)])).backward()
        check.assertTrue(model.module.table.weight.grad.is_sparse)
        model.module.table.weight.grad._values().clamp_(-9, 9)
        optimiser.step()
    return list(model.parameters())


class LikeGloo(unittest.TestCase):
    @like_gloo
    def test_compiled_ddp(group, rank):
        graphs = []
        torch._dynamo.reset()
        model = DistributedDataParallel(Traced(), process_group=group)
        weights = train(torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph), [rank])
        check.assertTrue(graphs)
        return weights, len(graphs)

    @like_gloo
    def test_recv_from_any_rank(group, rank):
        if rank > 0:
            dist.send(torch.tensor([10.0 * rank]), 0, group, tag=5)
            return None
        messages = [torch.zeros(1) for _ in range(N - 1)]
        work = dist.irecv(messages[0], group=group, tag=5)
        work.wait()
        sources = [work._source_rank(), dist.recv(messages[1], group=group, tag=5)]
        return {str(source): message for source, message in zip(sources, messages, strict=True)}

    @like_gloo
    def test_tags_out_of_order(group, rank):
        tags = [3, 0, 2**31 - 1, 3]
        sent = [torch.full((1 + tag % 7,), 10 * rank + i) for i, tag in enumerate(tags)]
        got = [torch.zeros_like(message) for message in sent]
        works = [dist.isend(message, (rank + 1) % N, group, tag) for message, tag in zip(sent, tags, strict=True)]
        dist.recv(got[2], (rank - 1) % N, group, tags[2])
        works += [dist.irecv(got[i], (rank - 1) % N, group, tags[i]) for i in (1, 0, 3)]
        for work in reversed(works):
            work.wait()
        return got

    @like_gloo
    def test_sparse_sums(group, rank):
        indices = torch.tensor([[0, 1, 1, rank], [2, 0, 0, 3]])[:, : 2 * rank]  # none on rank 0
        tensors = [
            torch.sparse_coo_tensor(indices, values, (4, 5, *values.shape[1:]), check_invariants=True)
            for values in (torch.full((2 * rank,), rank + 0.5), torch.full((2 * rank, 2, 3), rank))
        ]
        between = torch.ones(3)
        for work in [dist.all_reduce(x, group=group, async_op=True) for x in (tensors[0], between, tensors[1])]:
            work.wait()
        return [tensor.coalesce() for tensor in tensors], between

    @like_gloo
    def test_sparse_gradients(group, rank):
        plain, hooked = (DistributedDataParallel(Sparse(), process_group=group) for _ in range(2))
        if group is dist.group.WORLD:
            braid_torch.compress.attach(hooked, "none")
        return train_sparse(plain, rank), train_sparse(hooked, rank)

    @like_gloo
    def test_coalescing_manager(group, rank):
        sums = [torch.full((n,), rank + 1.0) for n in (2, 5)]
        gathered, scattered = [torch.zeros(N * n) for n in (2, 5)], [torch.zeros(n) for n in (2, 5)]
        # Gloo cannot take a device, so its results are those that it gives without one.
        for device in (None, torch.device("cpu") if group is dist.group.WORLD else None):
            with dist._coalescing_manager(group, device):
                for tensor in sums:
                    dist.all_reduce(tensor, group=group)
            with dist._coalescing_manager(group, device, async_ops=True) as manager:
                for whole, own in zip(gathered, sums, strict=True):
                    dist.all_gather_single(whole, own + rank, group)
            manager.wait()
            with dist._coalescing_manager(group, device):
                for own, whole in zip(scattered, gathered, strict=True):
                    dist.reduce_scatter_single(own, whole, group=group)
        return sums, gathered, scattered

    @like_gloo
    def test_expanded_tensors(group, rank):
        """Gloo gets clones, since it would go beyond the memory of these."""
        lay = (lambda tensor: tensor) if group is dist.group.WORLD else torch.Tensor.contiguous
        summed, sent, own = (lay(torch.tensor([rank, 1.0]).expand(3, 2)) for _ in range(3))
        dist.all_reduce(summed, group=group)
        dist.broadcast(sent, 1, group)
        dist.all_gather(gathered := [lay(torch.zeros(2).expand(3, 2)) for _ in range(N)], own, group)
        if group is dist.group.WORLD:
            x = torch.arange(3.0) if rank == 0 else torch.zeros(1).expand(3)
            dist.broadcast(x, 0) if rank == 0 else check.assertRaises(braid_torch.UsageError, dist.broadcast, x, 0)
        return summed, sent, gathered

    @like_gloo
    def test_short_forms(group, rank):
        x, y, z, own = (torch.tensor([rank + 1.0]) for _ in range(4))
        everyone = [torch.zeros(1) for _ in range(N)]
        group.allreduce(x, op=ReduceOp.MAX).wait()
        group.broadcast(y, 1).wait()
        group.reduce(z, 2, ReduceOp.PRODUCT).wait()
        group.allgather(everyone, own).wait()
        group.reduce_scatter(own, everyone[::-1]).wait()
        group.barrier().wait()
        return x, y, z if rank == 2 else 0, everyone, own

    @like_gloo
    def test_keywords_in_any_order(group, rank):
        given, got, message = torch.arange(N) + 10 * rank, torch.zeros(N, dtype=torch.int64), torch.tensor([rank])
        options = dist.AllToAllOptions()
        group.alltoall_base(opts=options, input=given, output=got, input_split_sizes=[], output_split_sizes=[]).wait()
        if rank == 0:
            group.send([message + 7], tag=2, dstRank=1).wait()
        elif rank == 1:
            group.recv(tag=2, srcRank=0, tensors=[message]).wait()
        return given, got, message

    @like_gloo
    def test_comm_debug_mode(group, rank):
        x = torch.ones(N)
        with CommDebugMode() as mode:
            dist.all_reduce(x, group=group)
            dist.all_reduce(x, group=group, async_op=True).wait()
            dist.broadcast(x, 0, group)
            dist.all_gather_single(torch.ones(N * N), x, group)
            dist.all_to_all_single(torch.ones(N), x, group=group)
            dist._functional_collectives.all_reduce(x, "sum", group).wait()
        check.assertEqual(mode.get_total_counts(), 6)
        check.assertIn("c10d.allreduce_", mode.generate_comm_debug_tracing_table(3))
        return {str(op): count for op, count in mode.get_comm_counts().items()}

    @like_gloo
    def test_profiler(group, rank):
        with torch.autograd.profiler.profile(record_shapes=True) as profile:
            dist.all_reduce(torch.ones(2, 3), group=group)
            dist.broadcast(torch.ones(4), 0, group, async_op=True).wait()
            dist.all_gather([torch.ones(5) for _ in range(N)], torch.ones(5), group)
        prefix = dist.get_backend(group) + ":"
        events = [event for event in profile.function_events if event.name.startswith(prefix)]
        check.assertEqual(len(events), 3)
        return {event.name.removeprefix(prefix): (event.input_shapes, event.is_async) for event in events}

    def test_monitored_barrier_and_a_changed_timeout(self):
        over = ranks.fork.Barrier(2)
        set_timeout = getattr(dist, "set_timeout", dist.distributed_c10d._set_pg_timeout)

        def program(rank):
            for backend, late in (("gloo", RuntimeError), ("braid", braid_torch.LateRankError)):
                first, second = (dist.new_group(backend=backend, timeout=timedelta(hours=1)) for _ in range(2))
                dist.monitored_barrier(first, timedelta(minutes=5), wait_all_ranks=True)
                with warnings.catch_warnings():
                    warnings.simplefilter("error")
                    set_timeout(timedelta(milliseconds=200), second)
                over.wait()
                if rank == 0:
                    with check.assertRaisesRegex(late, r"(?i)ranks? \[?1"):
                        dist.monitored_barrier(first, timedelta(milliseconds=100))
                if rank == 0 and (backend == "braid" or not ranks.OLDEST):  # there Gloo ignores the change
                    began = time.monotonic()
                    check.assertRaises(late, dist.all_reduce, torch.ones(1), group=second)
                    check.assertGreater(time.monotonic() - began, 0.15)
                over.wait()

        ranks.run(2, program)
