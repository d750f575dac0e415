"""A group's threads, and the order in which its collectives start."""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable

from ._connection import Connection, Request
from .errors import UsageError

# Starts requests, and appends each to the list as it does.
Starter = Callable[[list[Request]], None]


class Worker(threading.Thread):
    """Runs jobs in the order that they were added, from the first until it is stopped."""

    def __init__(self) -> None:
        super().__init__(name="braid", daemon=True)
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._adding = threading.Lock()
        self._stopping = False

    def add(self, job: Callable[[], None]) -> None:
        """After `stop` the job runs at once: its group is gone, so it has nothing to wait for."""
        with self._adding:
            if not self._stopping:
                self._jobs.put(job)
                if self.ident is None:
                    self.start()
                return
        job()

    def run(self) -> None:
        while (job := self._jobs.get()) is not None:
            job()
            del job  # and with it the tensors

    def stop(self, wait: bool = True) -> None:
        """End the thread when all jobs have run."""
        with self._adding:
            self._stopping = True
            self._jobs.put(None)
        if wait:
            with contextlib.suppress(RuntimeError):  # it never started, or is this thread
                self.join()


def start_now(connection: Connection, start: Starter) -> list[Request]:
    """Return the requests. A failure breaks the group, unless it is a refusal of the first."""
    requests: list[Request] = []
    try:
        start(requests)
    except BaseException as error:
        if requests or not isinstance(error, UsageError):
            connection.abort(str(error) or type(error).__name__)
        raise
    return requests


class Turn:
    """Requests that another thread will start. It is waited for as one of them is."""

    def __init__(self, connection: Connection, start: Starter) -> None:
        self._connection = connection
        self._start: Starter | None = start
        self.taken = threading.Event()
        self._requests: list[Request] = []
        self._error: Exception | None = None

    def take(self) -> None:
        assert self._start is not None
        try:
            self._requests = start_now(self._connection, self._start)
        except Exception as error:
            self._error = error.with_traceback(None)
        self._start = None
        self.taken.set()

    def wait(self, deadline: float = math.inf) -> bool:
        self._connection.check_process()
        try:
            if not self.taken.wait(None if deadline == math.inf else max(deadline - time.monotonic(), 0)):
                return False
        except BaseException as interruption:
            self._connection.abort(type(interruption).__name__)
            raise
        if self._error:
            raise self._error
        return all(request.wait(deadline) for request in self._requests)


class Sequencer:
    """Starts collectives in the order of their calls, though some must first wait for a device or for peers."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._worker = Worker()
        self._last: Turn | None = None

    def start(self, start: Starter, blocks: bool) -> list[Request] | list[Turn]:
        if not blocks and (self._last is None or self._last.taken.is_set()):
            return start_now(self._connection, start)
        turn = self._last = Turn(self._connection, start)
        self._worker.add(turn.take)
        return [turn]

    def stop(self) -> None:
        self._worker.stop()
