"""Compressed gradients with error feedback, for a DistributedDataParallel model on any backend.

state = braid_torch.compress.attach(model, "int8")
torch.save(state.state_dict(), f"feedback-{rank}.pt")
"""

from collections.abc import Mapping

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from ._feedback import FeedbackHandle
from ._library import code_bits
from .backend import ProcessGroupBraid
from .errors import UsageError
from .hook import allreduce_hook, group_beside

_Names = tuple[str, ...]


class FeedbackState:
    """The state of `feedback_hook`: what rounding has left out of each parameter's gradients on this rank.

    The library keeps that by bucket. DDP rearranges its buckets after the first step, so it is saved by parameter.
    """

    def __init__(self, model: DistributedDataParallel, group: dist.ProcessGroup, code: str = "int8") -> None:
        code_bits(code)
        if not isinstance(group, ProcessGroupBraid):
            raise UsageError('braid: the hook needs a group of the "braid" backend')
        self.group, self.code = group, code
        learnt = [(name, p) for name, p in model.module.named_parameters() if p.requires_grad]
        self._names = {id(p): name for name, p in learnt}
        self._sizes = {name: p.numel() * (2 if p.is_complex() else 1) for name, p in learnt}
        # A parameter is in at most one of these two. In neither, nothing has been left out of it.
        self._buckets: dict[_Names, FeedbackHandle] = {}
        self._unbucketed: dict[str, Tensor] = {}

    def state_dict(self) -> dict[str, Tensor]:
        """Return a flat float32 copy for each parameter, between steps. Every rank has its own."""
        state = {name: self._unbucketed_copy(name) for name in self._sizes}
        for names in self._buckets:
            state.update(self._read(names))
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Take back what `state_dict` has returned for a model with the same parameters."""
        if unlike := sorted(state.keys() ^ self._sizes.keys()):
            raise UsageError(f"braid: the feedback is another model's: only one of them has {unlike[0]}")
        for name, size in self._sizes.items():
            if state[name].shape != (size,) or not state[name].isfinite().all():
                raise UsageError(f"braid: the feedback of {name} must be {size} finite values in a row")
        self._unbucketed = {name: state[name].detach().to("cpu", torch.float32, copy=True) for name in self._sizes}
        self._buckets = {}

    def _unbucketed_copy(self, name: str) -> Tensor:
        values = torch.zeros(self._sizes[name], dtype=torch.float32, device="cpu")
        return values.copy_(self._unbucketed[name]) if name in self._unbucketed else values

    def _read(self, names: _Names) -> dict[str, Tensor]:
        feedback = self._buckets[names]
        values = torch.empty(feedback.size, dtype=torch.float32, device="cpu")
        feedback.save_to(values.data_ptr(), values.numel())
        return dict(zip(names, values.split([self._sizes[name] for name in names]), strict=True))

    def _feedback_of(self, bucket: dist.GradBucket) -> FeedbackHandle:
        names = tuple(self._names[id(p)] for p in bucket.parameters())
        if names in self._buckets:
            return self._buckets[names]
        for old in [old for old in self._buckets if not set(old).isdisjoint(names)]:
            self._unbucketed.update(self._read(old))
            del self._buckets[old]
        values = torch.cat([self._unbucketed_copy(name) for name in names])
        feedback = self._buckets[names] = FeedbackHandle(values.numel())
        feedback.load_from(values.data_ptr(), values.numel())
        for name in names:
            self._unbucketed.pop(name, None)
        return feedback


def feedback_hook(state: FeedbackState, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Average a bucket in the state's code. A sparse one is exact."""
    if bucket.buffer().is_sparse:
        return allreduce_hook(state.group, bucket)
    work = state.group.allreduce_coded(bucket.buffer(), dist.ReduceOp.AVG, state.code, state._feedback_of(bucket))
    return work.get_future().then(lambda done: done.value()[0])


def attach(model: DistributedDataParallel, code: str = "int8") -> FeedbackState:
    """Register the hook, and return its state. All the model's ranks call it; on another backend they make a group."""
    code_bits(code)
    group = model.process_group
    state = FeedbackState(model, group if isinstance(group, ProcessGroupBraid) else group_beside(model), code)
    model.register_comm_hook(state, feedback_hook)
    return state
