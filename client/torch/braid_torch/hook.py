"""Gradients over Braid, for a DistributedDataParallel model whose process group stays on another backend."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from .backend import NAME


def allreduce_hook(group: dist.ProcessGroup, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Average a bucket over a group of the "braid" backend, which is the hook's state."""
    work = group.allreduce([bucket.buffer()], dist.ReduceOp.AVG)
    return work.get_future().then(lambda done: done.value()[0])


def group_beside(model: DistributedDataParallel) -> dist.ProcessGroup:
    """Make a "braid" group of the model's ranks. All those ranks call it."""
    ranks = dist.get_process_group_ranks(model.process_group)
    return dist.new_group(ranks, backend=NAME, use_local_synchronization=len(ranks) < dist.get_world_size())


def attach(model: DistributedDataParallel) -> dist.ProcessGroup:
    """Register the hook with a new group of the model's ranks, and return that. All those ranks call it."""
    group = group_beside(model)
    model.register_comm_hook(group, allreduce_hook)
    return group
