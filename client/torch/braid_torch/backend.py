"""The "braid" backend of torch.distributed. Its methods have the names and arguments that PyTorch calls."""

import atexit
import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _collectives, _devices, _meeting, _monitored, _observers
from ._collectives import Options
from ._devices import NAME
from ._feedback import FeedbackHandle
from ._observers import untraced
from ._plan import Plan
from ._reports import Reports
from ._sparse import SparseSum
from ._staging import Stage
from ._threads import Sequencer, Worker, start_now
from ._work import Part, Work
from .errors import LateRankError

__all__ = ["NAME", "ProcessGroupBraid", "register"]

# How long abort waits for the group's leaving. That takes a round trip, unless a peer is silent.
_LEAVE_SECONDS = 1

_MESSAGES = (_collectives.send, _collectives.recv, _collectives.recv_anysource)

# The names of PyTorch's parameters, in an order that fits all its methods.
_PARAMETERS = (
    *("output", "outputs", "outputTensor", "output_tensor", "output_tensors", "output_lists"),
    *("input", "inputs", "inputTensor", "input_tensor", "input_tensors", "input_list", "tensor", "tensors"),
    *("output_split_sizes", "input_split_sizes", "dstRank", "srcRank", "tag", "root", "op", "timeout", "opts"),
)


def register() -> None:
    """Make the name known to PyTorch, as importing the package does."""
    if dist.is_available() and NAME.upper() not in dist.Backend._plugins:
        dist.Backend.register_backend(NAME, _create, devices=list(_devices.DEVICES))
        _monitored.admit(ProcessGroupBraid)


def _create(store: dist.Store, rank: int, size: int, timeout: timedelta) -> "ProcessGroupBraid":
    """PyTorch tells a backend neither the device_id nor its neighbours, so they are read from its own frame."""
    making = sys._getframe(1).f_locals
    group = ProcessGroupBraid(store, rank, size, timeout)
    try:
        group._place(making["device_id"], list(making["backend_config"].device_backend_map), _devices.others(making))
    except BaseException:
        group.abort("making the group has failed")
        raise
    return group


class _Operation:
    """Becomes the method of a group that makes a plan from its first so many arguments, and starts it.

    `title` is its name in a profile, whose shapes are those of argument `shown`. `operator` is the dispatcher's name.
    """

    def __init__(self, plan: Callable[..., Any], arguments: int, title: str, operator: str, shown: int = 0) -> None:
        self.plan, self.arguments, self.title, self.operator, self.shown = plan, arguments, title, operator, shown
        self.is_message = plan in _MESSAGES

    def __set_name__(self, owner: type, name: str) -> None:
        @untraced
        def method(group: "ProcessGroupBraid", *arguments: Any, **named: Any) -> Any:
            given = (*arguments, *_in_order(named)) if named else arguments
            leading, options = given[: self.arguments], Options(given[self.arguments :])
            if group._other is not None and group._is_others(_device_of(leading, options)):
                return getattr(group._other, name)(*arguments, **named)
            return group._operate(self, leading, options)

        method.__name__ = name
        setattr(owner, name, method)


_ALLREDUCE = _Operation(_collectives.allreduce, 1, "all_reduce", "allreduce_")


class ProcessGroupBraid(dist.ProcessGroup, Reports):
    """What `init_process_group("braid")` and `new_group` return."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._store, self._timeout, self._pid = store, timeout, os.getpid()
        self._name = self._description = ""
        self._kinds = list(_devices.DEVICES)  # of device
        self._other: dist.ProcessGroup | None = None  # serves some of them
        self._connection = _meeting.join(store, rank, size, timeout)
        self._sequencer = Sequencer(self._connection)
        self._completer = Worker()
        self._watchers: weakref.WeakSet[Worker] = weakref.WeakSet()
        self._coalesced: list[Work] | None = None
        self._calls = 0
        atexit.register(self._leave)

    def _place(self, device_id: torch.device | None, kinds: list[str], other: dist.ProcessGroup | None) -> None:
        self.bound_device_id = device_id
        self._kinds, self._other = kinds, other
        if other is not None:
            _devices.adopt(self, other)

    def _is_others(self, device: torch.device) -> bool:
        return self._other is not None and any(device.type == theirs.type for theirs in self._other._device_types)

    def set_timeout(self, timeout: timedelta) -> None:
        """Change how long this rank waits for a late one, in the calls in flight too."""
        self._set_default_timeout(timeout)
        if self._other is not None and hasattr(self._other, "set_timeout"):
            self._other.set_timeout(timeout)

    def _set_default_timeout(self, timeout: timedelta) -> None:
        self._connection.set_timeout(timeout.total_seconds())
        self._timeout = timeout

    def split_group(
        self,
        ranks: Sequence[int],
        timeout: timedelta | None = None,
        opts: Any = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        device_types: Sequence[torch.device] | None = None,
    ) -> dist.ProcessGroup | None:
        """Make a group of some ranks, for dist.split_group. Every rank calls it, and those left out get None."""
        name = group_name or f"{self._name}:split:{list(ranks)}"
        kinds = self._kinds if device_types is None else [device.type for device in device_types]
        theirs = [device for device in map(torch.device, kinds) if self._is_others(device)]
        other = None
        if self._other is not None and theirs:
            chosen = {} if device_types is None else {"device_types": theirs}
            other = self._other.split_group(ranks, timeout, opts, name, group_desc, **chosen)
        if self.rank() not in ranks or len(theirs) == len(kinds):
            return other
        store = dist.PrefixStore(f"{name}/", self._store)
        group = ProcessGroupBraid(store, list(ranks).index(self.rank()), len(ranks), timeout or self._timeout)
        group._place(self.bound_device_id, kinds, other)
        group._name, group._description = name, group_desc or f"{self._description}:split"
        return group

    # Ending.

    def shutdown(self) -> None:
        """Let the collectives in flight end, as Gloo does, and leave. At exit, they are failed instead."""
        if os.getpid() != self._pid:
            return
        self._completer.stop()
        self._leave_for_good()
        if self._other is not None:
            self._other.shutdown()

    def abort(self, reason: str = "its process group was aborted") -> None:
        """Fail every rank's calls, and leave: PyTorch forgets an aborted group, and never shuts it down."""
        if os.getpid() != self._pid:
            return
        self._connection.abort(reason)
        if self._other is not None:
            self._other.abort()
        leaving = threading.Thread(target=self._leave_for_good, name="braid-abort", daemon=False)
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, and is about to call _leave
            leaving.start()
            if not isinstance(threading.current_thread(), Worker):  # which _leave waits for
                leaving.join(_LEAVE_SECONDS)

    def _leave_for_good(self) -> None:
        self._leave()
        atexit.unregister(self._leave)  # which would keep the group, and its store

    def _leave(self) -> None:
        if os.getpid() != self._pid:
            return
        self._connection.leave()
        self._sequencer.stop()
        for worker in (self._completer, *self._watchers):
            worker.stop()

    # PyTorch keeps these in the C++ backends of a group, and Braid is not one.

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
        return [torch.device(kind) for kind in self._kinds]

    def _get_backend(self, device: torch.device) -> Any:
        if self._other is not None and self._is_others(device):
            return self._other._get_backend(device)
        return _devices.BackendView(self, device)

    get_backend = _get_backend

    def _get_sequence_number_for_group(self) -> int:
        return self._calls

    def _set_sequence_number_for_group(self) -> None:
        """Gloo's ranks agree on a first number here. Braid's all count from 0."""

    # Operations. Where two names share a plan, the second is the one that PyTorch had before 2.13.

    allreduce = _ALLREDUCE
    allreduce_coalesced = _Operation(_collectives.allreduce_coalesced, 1, "all_reduce", "allreduce_coalesced_")
    reduce = _Operation(_collectives.reduce, 1, "reduce", "reduce_")
    reduce_scatter = _Operation(_collectives.reduce_scatter, 2, "reduce_scatter", "reduce_scatter_", shown=1)
    reduce_scatter_single = _reduce_scatter_base = _Operation(
        _collectives.reduce_scatter_single, 2, "reduce_scatter", "_reduce_scatter_base_", shown=1
    )
    reduce_scatter_single_coalesced = reduce_scatter_tensor_coalesced = _Operation(
        _collectives.reduce_scatter_coalesced, 2, "reduce_scatter", "reduce_scatter_tensor_coalesced_", shown=1
    )
    broadcast = _Operation(_collectives.broadcast, 1, "broadcast", "broadcast_")
    allgather = _Operation(_collectives.allgather, 2, "all_gather", "allgather_", shown=1)
    allgather_coalesced = _Operation(_collectives.allgather_coalesced, 2, "all_gather", "allgather_coalesced_", shown=1)
    all_gather_single = _allgather_base = _Operation(
        _collectives.allgather_single, 2, "all_gather", "_allgather_base_", shown=1
    )
    all_gather_single_coalesced = allgather_into_tensor_coalesced = _Operation(
        _collectives.allgather_single_coalesced, 2, "all_gather", "allgather_into_tensor_coalesced_", shown=1
    )
    gather = _Operation(_collectives.gather, 2, "gather", "gather_", shown=1)
    gather_single = gather_into_tensor = _Operation(_collectives.gather_single, 2, "gather", "gather_", shown=1)
    scatter = _Operation(_collectives.scatter, 2, "scatter", "scatter_", shown=1)
    alltoall = _Operation(_collectives.alltoall, 2, "all_to_all", "alltoall_", shown=1)
    all_to_all_single = alltoall_base = _Operation(
        _collectives.alltoall_single, 4, "all_to_all", "alltoall_base_", shown=1
    )
    barrier = _Operation(_collectives.barrier, 0, "barrier", "barrier")
    send = _Operation(_collectives.send, 3, "send", "send")
    recv = _Operation(_collectives.recv, 3, "recv", "recv_")
    recv_anysource = recvAnysource = _Operation(_collectives.recv_anysource, 2, "recvAnySource", "recv_any_source_")

    @untraced
    def allreduce_coded(self, tensor: Tensor, op: Any, code: str, feedback: FeedbackHandle | None = None) -> Work:
        """Start an allreduce in a code of its own, whatever its size and the group's code. "none" is exact."""
        options = Options([op])
        options.code = code
        options.feedback = feedback
        return self._operate(_ALLREDUCE, (tensor,), options)

    @untraced
    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """A barrier at which rank 0 names all who are late."""
        _monitored.hear_from_all(self._connection, self._timeout if timeout is None else timeout)
        self._start(_collectives.barrier, (), Options()).wait()

    def _start_coalescing(self, device: torch.device) -> None:
        """The calls that follow start at once as ever, and `_end_coalescing` returns one work for them all."""
        if self._other is not None and self._is_others(device):
            self._other._start_coalescing(device)
        else:
            self._coalesced = []

    def _end_coalescing(self, device: torch.device) -> Any:
        if self._other is not None and self._is_others(device):
            return self._other._end_coalescing(device)
        parts = [Part(work) for work in self._coalesced or ()]
        self._coalesced = None
        work = Work(parts, (), [], self._connection.abort)
        work.on_future = self._watch
        return work

    start_coalescing, end_coalescing = _start_coalescing, _end_coalescing

    # The way of every operation.

    def _operate(self, operation: _Operation, leading: Sequence[Any], options: Options) -> Work:
        self._connection.check_process()
        self._calls += 1
        end_event = _observe(operation, leading)
        try:
            work = self._start(operation.plan, leading, options)
        except BaseException:
            if end_event:
                end_event()
            raise
        work.on_end = end_event
        if self._coalesced is not None:
            self._coalesced.append(work)
        if operation.is_message:
            work.on_future = self._watch
        elif options.waits:
            self._finish(work, options.timeout)
        else:
            self._completer.add(work.complete)
        return work

    def _start(self, make_plan: Callable[..., Any], leading: Sequence[Any], options: Options) -> Work:
        if make_plan is _collectives.allreduce and (tensor := _collectives.only(leading[0])).is_sparse:
            return self._start_sparse(tensor, options)
        plan = Plan(self._connection)
        outputs = make_plan(plan, options, *leading)
        stage = Stage(plan.device, plan.calls) if plan.device is not None and plan.device.type == "cuda" else None
        start = (stage or plan).start
        if make_plan in _MESSAGES:  # which have an order of their own, and never wait for a collective
            requests: Sequence[Any] = start_now(self._connection, start)
        else:
            requests = self._sequencer.start(start, blocks=stage is not None)
        work = Work(requests, plan.steps, outputs, self._connection.abort)
        if stage:
            work.stage, work.device = stage, plan.device
        return work

    def _start_sparse(self, tensor: Tensor, options: Options) -> Work:
        if tensor.is_cpu:
            total = SparseSum(self._connection, tensor, options.op)
            return Work(
                self._sequencer.start(total.start, blocks=True), [total.finish], [tensor], self._connection.abort
            )
        # The sum has memory of its own, which must come from the caller's stream. So the call waits for it here.
        on_host = tensor.detach().cpu()
        self._start_sparse(on_host, options).wait()
        with torch.no_grad():
            tensor.copy_(on_host.to(tensor.device))
        torch.cuda.current_stream(tensor.device).synchronize()
        work = Work((), (), [tensor], self._connection.abort)
        work.device = tensor.device
        return work

    def _finish(self, work: Work, timeout: timedelta | None) -> None:
        try:
            work.wait(timeout)
        except TimeoutError:
            self._connection.abort(f"a call timed out after {timeout}")
            work.settle()
            raise LateRankError(f"braid: some rank has not made this call after {timeout}") from None
        except KeyboardInterrupt:
            self._completer.add(work.complete)  # which holds the tensors for as long as a device may use them
            raise
        work.complete()

    def _watch(self, work: Work) -> None:
        """Messages end in any order, so each that has a future has a thread."""
        watcher = Worker()
        self._watchers.add(watcher)
        watcher.add(work.complete)
        watcher.stop(wait=False)


def _in_order(named: dict[str, Any]) -> list[Any]:
    """Return keyword arguments in the order in which they would have been passed by position."""
    if any(name not in _PARAMETERS for name in named):
        return list(named.values())  # another release's names: the order given is the only clue
    return [named[name] for name in _PARAMETERS if name in named]


def _observe(operation: _Operation, leading: Sequence[Any]) -> Callable[[], None] | None:
    """Show a call to whatever watches, and return what ends its event in a profile."""
    counting, profiling = torch._C._len_torch_dispatch_stack(), torch.autograd._profiler_enabled()
    if not (counting or profiling):
        return None
    inputs = _tensors(leading[operation.shown : operation.shown + 1])
    if counting:
        _observers.count(operation.operator, inputs)
    return _observers.profile(operation.title, inputs) if profiling else None


def _tensors(nested: Any) -> list[Tensor]:
    if isinstance(nested, list | tuple):
        return [tensor for item in nested for tensor in _tensors(item)]
    return [nested] if isinstance(nested, Tensor) else []


def _device_of(leading: Sequence[Any], options: Options) -> torch.device:
    tensors = _tensors(leading)
    return tensors[0].device if tensors else options.device or torch.device("cpu")
