"""An operation as PyTorch sees it."""

import copy
import math
import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ._connection import Request
from ._observers import untraced
from ._plan import Step
from ._staging import Stage
from ._threads import Turn, Worker
from .errors import UsageError


class Work(dist.Work):
    """Some requests, and the steps that turn their buffers into the caller's tensors."""

    # The group sets those of these that apply, before anyone else has the work.
    stage: Stage | None = None
    device: torch.device | None = None  # unless it is the CPU
    on_end: Callable[[], None] | None = None
    on_future: Callable[["Work"], None] | None = None  # must see to it that `complete` is called

    def __init__(
        self,
        requests: Sequence["Request | Turn | Part"],
        steps: Sequence[Step],
        outputs: Any,
        abort: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._requests, self._steps, self._outputs, self._abort = requests, steps, outputs, abort
        self._lock = threading.Lock()
        self._ended = False
        self._error: Exception | None = None
        self._future: torch.futures.Future[Any] | None = None
        self._announced = False

    @untraced
    def settle(self, deadline: float = math.inf) -> bool:
        """Wait until a time on the monotonic clock, and report whether the work has ended, well or not."""
        if self._ended:
            return True
        error: Exception | None = None
        try:
            for request in self._requests:
                if not request.wait(deadline):
                    return False
        except Exception as failure:
            error = failure
        with self._lock:
            if not self._ended:
                self._end(error)
        return True

    def _end(self, error: Exception | None) -> None:
        try:
            if error is None:
                self._take_steps()
            elif self.stage:
                self.stage.release()
        except Exception as failure:
            error = error or failure
        if error and not isinstance(error, UsageError):
            self._abort(str(error))  # which also ends the other requests
        if self.on_end:
            self.on_end()
        self._error, self._steps, self.stage = error, (), None
        self._ended = True

    def _take_steps(self) -> None:
        if self.stage:
            self.stage.finish(self._steps)
        elif self._steps:
            with torch.inference_mode():  # in which any tensor may be written, on any thread
                for step in self._steps:
                    step()

    def complete(self) -> None:
        """Wait, and complete the future, now or as soon as there is one. Its callbacks run on this thread."""
        self.settle()
        with self._lock:
            future = None if self._announced else self._future
            self._announced = True
        if future is not None:
            self._fulfil(future)

    def _fulfil(self, future: "torch.futures.Future[Any]") -> None:
        if self._error:
            future.set_exception(copy.copy(self._error))
        else:
            future.set_result(self._outputs)

    @untraced
    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._ended:
            seconds = timeout.total_seconds() if timeout else 0
            if not self.settle(time.monotonic() + seconds if seconds > 0 else math.inf):
                raise TimeoutError(f"braid: the operation has not ended after {timeout}, and goes on")
        if self._error:
            raise copy.copy(self._error)
        return True

    @untraced
    def get_future(self) -> "torch.futures.Future[Any]":
        if self._ended:
            self.complete()  # after a wait the future is done, as on Gloo: torchft counts on it
        elif self.on_future is None and isinstance(threading.current_thread(), Worker):
            self.complete()  # a callback that waits for this future would block the thread that completes it
        with self._lock:
            first, overdue = self._future is None, self._announced
            # With its device, a future orders the kernels of its callbacks with the streams of those who wait.
            future = self._future = self._future or torch.futures.Future(devices=self.device and [self.device])
        if first and overdue:
            self._fulfil(future)
        elif first and self.on_future:
            self.on_future(self)
        if torch._C._current_graph_task_id() != -1:
            # DDP waits for its futures in C++ at the end of the backward pass, deaf to Ctrl-C, and flattens
            # their errors into text. Waiting here comes before that.
            torch.autograd.Variable._execution_engine.queue_callback(self.wait)
        # To C++, set_exception only sets an odd value; an exception in a callback is a real error.
        return future.then(lambda done: done.wait())

    def is_completed(self) -> bool:
        return self.settle(deadline=0)

    def is_success(self) -> bool:
        return self.is_completed() and self._error is None

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def result(self) -> Any:
        self.wait()
        return self._outputs

    def synchronize(self) -> None:
        self.wait()

    def source_rank(self) -> int:
        """Return whom a receive was from."""
        self.wait()
        envelope = getattr(self._requests[0], "envelope", None) if self._requests else None
        if envelope is None:
            raise UsageError("braid: only a receive has a source rank")
        return int(envelope.rank)

    _source_rank = source_rank
    block_current_stream = synchronize


class Part:
    """A work that another waits for, as it does for a request."""

    def __init__(self, work: Work) -> None:
        self._work = work

    def wait(self, deadline: float) -> bool:
        return self._work.settle(deadline) and self._work.wait()
