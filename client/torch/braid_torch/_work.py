"""An operation as PyTorch sees it, and the threads that complete those for which nobody waits."""

import contextlib
import copy
import math
import queue
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ._connection import Request
from .errors import BraidError


class Work(dist.Work):
    """Some requests, and the steps that turn their buffers into the caller's tensors."""

    def __init__(
        self, requests: list[Request], steps: list[Callable[[], object]], outputs: Any, abort: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._requests, self._steps, self._outputs, self._abort = requests, steps, outputs, abort
        self._lock = threading.Lock()
        self._ended = False
        self._error: Exception | None = None
        self._future: torch.futures.Future[Any] | None = None
        self._announced = False

    def settle(self, deadline: float = math.inf) -> bool:
        """Wait until a time on the monotonic clock, and report whether the work has ended, well or not."""
        if self._ended:
            return True
        error: Exception | None = None
        try:
            if not all(request.wait(deadline) for request in self._requests):
                return False
        except BraidError as failure:
            error = failure
        with self._lock:
            if not self._ended:
                self._error = error or self._take_steps()
                if self._error:
                    self._abort(str(self._error))  # which also ends the other requests
                self._ended, self._steps = True, []
        return True

    def _take_steps(self) -> Exception | None:
        try:
            with torch.inference_mode():  # in which any tensor may be written, on any thread
                for step in self._steps:
                    step()
        except Exception as error:
            return error
        return None

    def announce(self) -> None:
        """Complete the future, now or as soon as there is one. Its callbacks run on this thread."""
        with self._lock:
            future, self._announced = None if self._announced else self._future, True
        if future is not None:
            self._complete(future)

    def _complete(self, future: "torch.futures.Future[Any]") -> None:
        if self._error:
            future.set_exception(copy.copy(self._error))
        else:
            future.set_result(self._outputs)

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout else 0
        if not self.settle(time.monotonic() + seconds if seconds > 0 else math.inf):
            raise TimeoutError(f"braid: the operation has not ended after {timeout}, and goes on")
        if self._error:
            raise copy.copy(self._error)
        return True

    def get_future(self) -> "torch.futures.Future[Any]":
        if isinstance(threading.current_thread(), Completer):
            self.settle()  # a callback that waits for this future would block the thread that completes it
            self.announce()
        with self._lock:
            overdue = self._future is None and self._announced
            future = self._future = self._future or torch.futures.Future()
        if overdue:
            self._complete(future)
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


class Completer(threading.Thread):
    """Completes works in the order that they were added, from the first until it is stopped."""

    def __init__(self) -> None:
        super().__init__(name="braid", daemon=True)
        self._works: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._starting = threading.Lock()

    def add(self, work: Work) -> None:
        self._works.put(work)
        if self._starting.acquire(blocking=False):
            self.start()

    def run(self) -> None:
        while (work := self._works.get()) is not None:
            work.settle()
            work.announce()
            del work  # and with it the tensors

    def stop(self) -> None:
        """Return when all works have been completed, which they must be about to be."""
        self._works.put(None)
        with contextlib.suppress(RuntimeError):  # it never started, or is this thread
            self.join()
