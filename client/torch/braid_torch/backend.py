"""The "braid" backend of torch.distributed. Its methods have the names and arguments that PyTorch calls."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _meeting
from ._connection import Connection, Request
from ._feedback import FeedbackHandle
from ._library import TICKET_SIZE
from ._plan import Plan, require_alike, usable
from ._work import Completer, Work
from .errors import LateRankError, MismatchError, UsageError

NAME = "braid"

# A list of equal tensors up to this many bytes each is copied into one, to travel as a single operation.
_PACK_BYTES = 64 << 10

# How long abort waits for the group's leaving. That takes a round trip, unless a peer is silent.
_LEAVE_SECONDS = 1

_ARRIVED = -(2**62)  # a tag that no program uses


def register() -> None:
    """Make the name known to PyTorch, as importing the package does."""
    if dist.is_available() and not hasattr(dist.Backend, NAME.upper()):
        dist.Backend.register_backend(NAME, ProcessGroupBraid, devices=["cpu"])


class ProcessGroupBraid(dist.ProcessGroup):
    """What `init_process_group("braid")` and `new_group` return."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._store, self._timeout, self._pid = store, timeout, os.getpid()
        self._name = self._description = ""
        self._connection = _meeting.join(store, rank, size, timeout)
        self._exchange: Connection | None = None
        self._collectives, self._messages = Completer(), Completer()
        atexit.register(self._leave)

    def counter(self, name: str) -> int:
        """Read one of the counters that braid.h lists, such as "switches"."""
        return self._connection.counter(name)

    def shutdown(self) -> None:
        """Let the collectives in flight end, as Gloo does, and leave. At exit, they are failed instead."""
        if os.getpid() != self._pid:
            return
        self._collectives.stop()
        self._leave_for_good()

    def abort(self, reason: str = "its process group was aborted") -> None:
        """Fail every rank's calls, and leave: PyTorch forgets an aborted group, and never shuts it down."""
        if os.getpid() != self._pid:
            return
        self._break(reason)
        leaving = threading.Thread(target=self._leave_for_good, name="braid-abort", daemon=False)
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, and is about to call _leave
            leaving.start()
            if not isinstance(threading.current_thread(), Completer):  # which _leave waits for
                leaving.join(_LEAVE_SECONDS)

    def _break(self, reason: str) -> None:
        """Fail every rank's calls. This never waits, so a Work may call it with its lock held."""
        for connection in filter(None, (self._connection, self._exchange)):
            connection.abort(reason)

    def _leave_for_good(self) -> None:
        self._leave()
        atexit.unregister(self._leave)  # which would keep the group, and its store

    def _leave(self) -> None:
        if os.getpid() != self._pid:
            return
        for connection in filter(None, (self._exchange, self._connection)):
            connection.leave()
        self._collectives.stop()
        self._messages.stop()

    # PyTorch keeps these in the C++ backends of a group, and this one has none.

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_group_store(self) -> dist.Store:
        return self._store

    @property
    def group_name(self) -> str:
        return self._name

    @property
    def group_desc(self) -> str:
        return self._description

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> Any:
        return self

    def _start(self, plan: Plan, outputs: Any, opts: Any = None, completer: Completer | None = None) -> Work:
        requests: list[Request] = []
        try:
            plan.start(requests)
        except BaseException as error:
            if requests or not isinstance(error, UsageError):
                self._break(str(error) or type(error).__name__)  # half of it may have been started
            raise
        work = Work(requests, plan.steps, outputs, self._break)
        if getattr(opts, "asyncOp", True):
            (completer or self._collectives).add(work)
        else:
            self._finish(work, opts.timeout)
        return work

    def _finish(self, work: Work, timeout: timedelta) -> None:
        try:
            work.wait(timeout)
        except TimeoutError:
            self._break(f"a call timed out after {timeout}")
            raise LateRankError(f"braid: some rank has not made this call after {timeout}") from None
        work.announce()

    def _plan(self) -> Plan:
        self._connection.check_process()
        return Plan(self._connection)

    def _one_a_rank(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        if len(tensors) != self.size():
            raise UsageError(f"braid: the list has {len(tensors)} tensors, and the group {self.size()} ranks")
        return tensors

    # Reductions.

    def allreduce(self, tensors: Any, opts: Any = None) -> Work:
        return self.allreduce_coalesced([_only(tensors)], opts)

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        plan = self._plan()
        for tensor in tensors:
            buffer = plan.target(tensor, keep=True)
            plan.reduce("allreduce", buffer, buffer, _op(opts))
        return self._start(plan, tensors, opts)

    def allreduce_coded(self, tensor: Tensor, op: Any, code: str, feedback: FeedbackHandle | None = None) -> Work:
        """Start an allreduce in a code of its own, whatever its size and the group's code. "none" is exact."""
        plan = self._plan()
        buffer = plan.target(tensor, keep=True)
        plan.reduce("allreduce", buffer, buffer, op, code=code, feedback=feedback.handle if feedback else 0)
        return self._start(plan, [tensor])

    def reduce(self, tensors: list[Tensor], opts: Any) -> Work:
        plan, tensor, mine = self._plan(), _only(tensors), opts.rootRank == self.rank()
        src = plan.target(tensor, keep=True) if mine else plan.source(tensor)
        plan.reduce("reduce", src if mine else None, src, _op(opts), opts.rootRank)
        return self._start(plan, tensors, opts)

    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> Work:
        plan, output, parts = self._plan(), _only(outputs), self._one_a_rank(_only(inputs))
        require_alike([output], parts[self.rank()], "the output")
        dst = plan.target(output)
        if _packable(parts):
            plan.reduce("reduce_scatter", dst, plan.packed_source(parts), _op(opts))
        else:
            for rank, part in enumerate(parts):
                plan.reduce("reduce", dst if rank == self.rank() else None, plan.source(part), _op(opts), rank)
        return self._start(plan, outputs, opts)

    def reduce_scatter_single(self, output: Tensor, whole: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [whole], opts)

    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        plan = self._plan()
        for output, whole in zip(outputs, inputs, strict=True):
            require_alike([whole], output, "the input", self.size())
            plan.reduce("reduce_scatter", plan.target(output), plan.source(whole), _op(opts))
        return self._start(plan, outputs, opts)

    # Copies.

    def broadcast(self, tensors: Any, opts: Any) -> Work:
        plan, tensor, root = self._plan(), _only(tensors), getattr(opts, "rootRank", opts)
        buffer = plan.source(tensor) if root == self.rank() else plan.target(tensor)
        plan.move("broadcast", (buffer,), buffer, root)
        return self._start(plan, [tensor], opts)

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        plan = self._plan()
        self._allgather(plan, _only(outputs), _only(inputs))
        return self._start(plan, outputs[0], opts)

    def allgather_coalesced(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        plan = self._plan()
        for *parts, own in zip(*outputs, inputs, strict=True):
            self._allgather(plan, parts, own)
        return self._start(plan, [tensor for row in outputs for tensor in row], opts)

    def _allgather(self, plan: Plan, parts: Sequence[Tensor], own: Tensor) -> None:
        require_alike([self._one_a_rank(parts)[self.rank()]], own, "this rank's output")
        src = plan.source(own)
        if _packable(parts):
            plan.move("allgather", (plan.packed_target(parts), src), src)
            return
        for rank, part in enumerate(parts):
            buffer = src if rank == self.rank() else plan.target(part)
            plan.move("broadcast", (buffer,), buffer, rank)
        _copy_later(plan, parts[self.rank()], src)

    def all_gather_single(self, whole: Tensor, own: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([whole], [own], opts)

    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        plan = self._plan()
        for whole, own in zip(outputs, inputs, strict=True):
            require_alike([whole], own, "the output", self.size())
            plan.move("allgather", (plan.target(whole), plan.source(own)), own)
        return self._start(plan, outputs, opts)

    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any) -> Work:
        plan, own, parts, dst = self._plan(), _only(inputs), [], None
        if opts.rootRank == self.rank():
            parts = _only(outputs)
            require_alike(self._one_a_rank(parts), own, "an output")
            dst = plan.packed_target(parts)
        plan.move("gather", (dst, plan.source(own)), own, opts.rootRank)
        return self._start(plan, parts, opts)

    def gather_single(self, whole: Tensor, own: Tensor, opts: Any) -> Work:
        plan, dst = self._plan(), None
        if opts.rootRank == self.rank():
            require_alike([whole], own, "the output", self.size())
            dst = plan.target(whole)
        plan.move("gather", (dst, plan.source(own)), own, opts.rootRank)
        return self._start(plan, [whole], opts)

    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any) -> Work:
        plan, own, src = self._plan(), _only(outputs), None
        if opts.rootRank == self.rank():
            require_alike(self._one_a_rank(_only(inputs)), own, "an input")
            src = plan.packed_source(inputs[0])
        plan.move("scatter", (plan.target(own), src), own, opts.rootRank)
        return self._start(plan, outputs, opts)

    def all_to_all_single(
        self, output: Tensor, whole: Tensor, output_splits: list[int], input_splits: list[int], opts: Any = None
    ) -> Work:
        plan = self._plan()
        dst, src = plan.target(output), plan.source(whole)
        if output_splits or input_splits:
            self._alltoall(plan, self._split(dst, output_splits), self._split(src, input_splits))
        else:
            require_alike([dst], src, "the output")
            plan.move("alltoall", (dst, src), self._split(src, [])[0])
        return self._start(plan, [output], opts)

    def _split(self, tensor: Tensor, rows: list[int]) -> Sequence[Tensor]:
        length = tensor.shape[0] if tensor.dim() else 1
        rows = rows or [length // self.size()] * self.size()
        if sum(rows) != length:
            raise UsageError(f"braid: a first dimension of {length} does not split into {rows}")
        parts: Sequence[Tensor] = torch.atleast_1d(tensor).split(rows)
        return parts

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        plan = self._plan()
        self._alltoall(plan, outputs, inputs)
        return self._start(plan, outputs, opts)

    def _alltoall(self, plan: Plan, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
        """Exchange parts of any sizes, as messages. The barrier stands for them in the order of collectives."""
        rank, size = self.rank(), self.size()
        require_alike([self._one_a_rank(outputs)[rank]], self._one_a_rank(inputs)[rank], "the output from this rank")
        _copy_later(plan, outputs[rank], plan.source(inputs[rank]))
        plan.barrier()
        for distance in range(1, size):
            to, source = (rank + distance) % size, (rank - distance) % size
            src, dst = plan.source(inputs[to]), plan.target(outputs[source])
            plan.move("recv", (dst,), dst, source, over=self._exchanger())
            plan.move("send", (src,), src, to, over=self._exchanger())

    def _exchanger(self) -> Connection:
        """Return a second connection, so that the messages of an all-to-all never meet the program's own."""
        if self._exchange is not None:
            return self._exchange
        text = torch.zeros(TICKET_SIZE, dtype=torch.uint8, device="cpu")
        settings = _meeting.settings(self.rank(), self.size(), self._timeout)

        def publish(ticket: bytes, _: Callable[[], bool]) -> None:
            if not text[0]:
                text[: len(ticket)] = torch.tensor(list(ticket), device="cpu")
                self.broadcast(text, 0).wait()

        if self.rank() == 0:
            self._exchange = Connection.join(publish=publish, **settings)
        else:
            self.broadcast(text, 0).wait()
            self._exchange = Connection.join(publish=None, ticket=bytes(text.tolist()), **settings)
        if self._connection.aborted:  # by another thread, which could not see this connection yet
            self._exchange.abort(self._connection.aborted)
            self._exchange.leave()
        return self._exchange

    def barrier(self, opts: Any = None) -> Work:
        plan = self._plan()
        plan.barrier()
        return self._start(plan, [], opts)

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        """A barrier at which rank 0 hears from each rank, so that it can name all who are late."""
        if self.rank() > 0:
            self.send([torch.empty(0, device="cpu")], 0, _ARRIVED).wait()
        else:
            deadline = time.monotonic() + timeout.total_seconds()
            works = {rank: self.recv([torch.empty(0, device="cpu")], rank, _ARRIVED) for rank in range(1, self.size())}
            if late := tuple(rank for rank, work in works.items() if not work.settle(deadline)):
                self._break(words := f"ranks {list(late)} have not reached monitored_barrier after {timeout}")
                raise LateRankError(f"braid: {words}", late)
        self.barrier().wait()

    # Messages match in order. Each starts with its tag, so that one out of order is an error and not wrong data.

    def send(self, tensors: list[Tensor], to: int, tag: int = 0) -> Work:
        plan = self._plan()
        for buffer in (torch.tensor([tag], device="cpu"), plan.source(_only(tensors))):
            plan.move("send", (buffer,), buffer, to)
        return self._start(plan, tensors, completer=self._messages)

    def recv(self, tensors: list[Tensor], source: int, tag: int = 0) -> Work:
        plan, sent = self._plan(), torch.zeros(1, dtype=torch.int64, device="cpu")

        def check_tag() -> None:
            if sent.item() != tag:
                words = f"the next message from rank {source} has tag {sent.item()}, not {tag}"
                raise MismatchError(f"braid: {words}: receive messages in the order that they are sent", (source,))

        plan.steps.append(check_tag)
        for buffer in (sent, plan.target(_only(tensors))):
            plan.move("recv", (buffer,), buffer, source)
        return self._start(plan, tensors, completer=self._messages)

    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Work:
        raise UsageError("braid: recv needs the rank to receive from")


def _only(items: Any) -> Any:
    """PyTorch passes lists of one, from the time when a process had a tensor on each of its GPUs."""
    if isinstance(items, Tensor):
        return items
    if len(items) != 1:
        raise UsageError(f"braid: a rank takes part with one tensor or list, not {len(items)}")
    return items[0]


def _op(opts: Any) -> Any:
    return dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)


def _packable(parts: Sequence[Tensor]) -> bool:
    """All ranks decide alike, since all have lists of the same sizes."""
    first = parts[0]
    alike = all((part.numel(), part.dtype) == (first.numel(), first.dtype) for part in parts)
    return alike and first.numel() * first.element_size() <= _PACK_BYTES


def _copy_later(plan: Plan, tensor: Tensor, buffer: Tensor) -> None:
    tensor = usable(tensor)
    plan.steps.insert(0, lambda: tensor.copy_(buffer.view(tensor.shape)))  # before the tensor is copied on
