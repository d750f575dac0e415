"""Training that goes on when a rank is lost, and takes in replacements, with no restart and no checkpoint.

    elastic.init_process_group(ticket_file="/shared/run-7.ticket")
    training = elastic.Training(module, optimiser)
    for loss in training.run(backward, steps=10_000):
        print(training.steps, loss)

`shrink_group`, `waiting` and `grow_group` are for programs that carry their state across by themselves.
"""

import functools
import io
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ._default_group import default_connection, grow_group, init_process_group, origin, process, shrink_group, waiting
from .errors import AbortError, BraidError, LateRankError, RankLostError, UsageError

__all__ = ["Training", "grow_group", "init_process_group", "origin", "shrink_group", "waiting"]

_T = TypeVar("_T")
_log = logging.getLogger(__name__)

# How often in a row the group may break with no rank lost and no step made, before the fault counts as the program's.
_FUTILE_RECOVERIES = 3

_plain_ddp = functools.partial(DistributedDataParallel, init_sync=False)


class Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class Training:
    """Carries a module and its optimiser through the losses and gains of the default group.

    `wrap` makes the DistributedDataParallel model of the module, anew for each group. `schedule` steps after the
    optimiser. The state of whatever is in `carried` travels with theirs. `start` is the steps that a checkpoint has
    behind it. The group looks for replacements every `admit_every` steps.
    """

    def __init__(
        self,
        module: nn.Module,
        optimiser: torch.optim.Optimizer,
        schedule: torch.optim.lr_scheduler.LRScheduler | None = None,
        *,
        wrap: Callable[[nn.Module], DistributedDataParallel] = _plain_ddp,
        carried: Sequence[Stateful] = (),
        start: int = 0,
        admit_every: int = 10,
    ) -> None:
        if isinstance(module, DistributedDataParallel):
            raise UsageError("braid: give Training the module itself, and DistributedDataParallel's arguments in wrap")
        if admit_every < 1 or start < 0:
            raise UsageError(f"braid: admit_every is {admit_every} and start {start}: want at least 1 and 0")
        self.steps = start
        self._module, self._wrap, self._admit_every = module, wrap, admit_every
        self._stepped = [optimiser] if schedule is None else [optimiser, schedule]
        self._parts: list[Stateful] = [module, *self._stepped, *carried]
        self._model: DistributedDataParallel | None = None  # for the present group, once its ranks agree
        self._shared = False  # this rank's state is the job's, as of its steps
        self._futile = 0
        self._begun = False

    def run(self, backward: Callable[[DistributedDataParallel], _T], steps: int) -> Iterator[_T]:
        """Train until the job has made so many steps, and yield what `backward` returned after each.

        `backward(model)` computes the gradients of step `self.steps`, for the rank and size of the moment. It is
        called again if the group breaks, so it must change nothing but gradients and the module's buffers.
        """
        default_connection()
        if self._begun:
            raise UsageError("braid: a Training runs once, since a replacement could not tell which run it is in")
        self._begun = True
        while True:
            try:
                if self._model is None:
                    self._agree((steps, self._admit_every))
                if self.steps >= steps:
                    dist.barrier()  # a rank whose last step failed needs the others
                    return
                if self.steps % self._admit_every == 0 and waiting():
                    self._regroup(grow_group)
                    continue
                result = self._attempt(backward)
            except RuntimeError as error:
                if not self._recoverable(error):
                    default_connection().leave()  # or the others would wait for this rank in their shrink
                    raise
                _log.warning("braid: recovering at step %d: %s", self.steps, str(error).partition("\n")[0])
                self._shrink()
                continue
            for part in self._stepped:
                part.step()
            self.steps += 1
            self._futile = 0
            yield result

    def _attempt(self, backward: Callable[[DistributedDataParallel], _T]) -> _T:
        """A forward pass moves buffers, such as BatchNorm's, and one that is made again must not count twice."""
        buffers = {name: buffer.detach().clone() for name, buffer in self._module.named_buffers()}
        self._module.zero_grad()
        try:
            return backward(self._model)
        except RuntimeError:
            _load_buffers(self._module, buffers)
            raise

    def _recoverable(self, error: RuntimeError) -> bool:
        """Break the group, so that all ranks stop, and report whether the fault was another rank's."""
        connection = default_connection()
        connection.abort(str(error).partition("\n")[0])
        if self._futile >= _FUTILE_RECOVERIES:
            return False
        if isinstance(error, BraidError):
            return isinstance(error, RankLostError | LateRankError | AbortError)
        try:
            dist.barrier()  # PyTorch's C++ turns some errors into text; a group keeps the first that broke it
        except AbortError as first:
            return first.ranks != (connection.rank,)
        except BraidError as first:
            return isinstance(first, RankLostError | LateRankError)
        return False

    def _shrink(self) -> None:
        before = dist.get_world_size()
        self._regroup(shrink_group)
        self._futile = self._futile + 1 if dist.get_world_size() == before else 0

    def _regroup(self, regroup: Callable[[], object]) -> None:
        if self._model is not None:
            self._model._remove_autograd_hooks()  # they would go on reducing in the old group
        self._model = None
        regroup()

    def _agree(self, plan: tuple[int, int]) -> None:
        """Give every rank the state of the one that is furthest. A step can complete on some ranks and fail on others.

        Nothing is loaded before it has come whole, so a further loss leaves each rank with the state of some step.
        """
        places = torch.zeros(dist.get_world_size(), 2, dtype=torch.int64, device="cpu")
        places[dist.get_rank(), 0] = -1 if process.newcomer else self.steps
        places[dist.get_rank(), 1] = self._shared
        dist.all_reduce(places)
        rows = places.tolist()
        steps, shared = furthest = max(rows)
        if steps < 0:
            raise BraidError("braid: every rank that had the model is gone, and only replacements are left")
        root = rows.index(furthest)
        parts = [] if shared and min(rows) == furthest else self._parts  # equal steps have made equal weights
        if dist.get_rank() == root:
            _broadcast((plan, dict(self._module.named_buffers()), [part.state_dict() for part in parts]), root)
        else:
            theirs, buffers, states = _broadcast(None, root)
            if theirs != plan:
                raise UsageError(f"braid: steps and admit_every are {plan} here, and {theirs} on rank {root}")
            for part, state in zip(parts, states, strict=True):
                part.load_state_dict(state)
            _load_buffers(self._module, buffers)
        self.steps, self._shared = steps, True
        process.newcomer = False
        self._model = self._wrap(self._module)


def _load_buffers(module: nn.Module, buffers: Mapping[str, Tensor]) -> None:
    for name, value in buffers.items():
        path, _, leaf = name.rpartition(".")
        owner = module.get_submodule(path)
        buffer = getattr(owner, leaf)
        if buffer is None or buffer.shape != value.shape:
            setattr(owner, leaf, value)
        elif not torch.equal(buffer, value.to(buffer.device)):  # a constant one may be expanded, and not writable
            buffer.detach().copy_(value)


def _broadcast(state: object, root: int) -> Any:
    """Return the root's state on the other ranks. Unlike PyTorch's object collectives, it runs none of their code."""
    packed = io.BytesIO()
    if dist.get_rank() == root:
        torch.save(state, packed)
    length = torch.tensor([packed.tell()], device="cpu")
    dist.broadcast(length, root)
    if dist.get_rank() != root:
        packed = io.BytesIO(bytes(int(length)))
    dist.broadcast(torch.frombuffer(packed.getbuffer(), dtype=torch.uint8), root)
    return None if dist.get_rank() == root else torch.load(packed, map_location="cpu", weights_only=True)
