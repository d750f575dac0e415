"""A group of the C library and its requests, with Python's lifetimes and signals. It knows no kind of array."""

import atexit
import contextlib
import copy
import ctypes
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _library
from ._library import OK, PENDING, check, load
from .errors import AbortError, BraidError, ClosedError, UsageError

# Python runs signal handlers only between calls into C, so no such call waits for longer than this.
SLICE_MS = 50

# Requests that nobody waits for, such as a forgotten isend, are looked for once there are this many in flight.
_SWEEP_AT = 64

_open: set["Connection"] = set()


@atexit.register
def _close_all() -> None:
    """Peers may still need results that this rank finished, and otherwise learn of its end only by its silence."""
    for connection in list(_open):
        connection.leave()


os.register_at_fork(after_in_child=_open.clear)


class Request:
    """An operation in flight. Any number of threads may wait for it."""

    envelope: _library.Envelope | None = None  # of a receive or a probe; filled in when it succeeds

    def __init__(self, connection: "Connection", buffers: object) -> None:
        self.handle = ctypes.c_uint64()
        self._connection = connection
        self._buffers = buffers  # which must outlive the operation
        self._ending = threading.Lock()
        self._ended = False
        self._error: BraidError | None = None

    def wait(self, deadline: float = math.inf) -> bool:
        """Report whether it has succeeded by a time on the monotonic clock; raise if it has failed.

        An exception that interrupts the wait, as Ctrl-C does, aborts the group.
        """
        self._connection.check_process()
        try:
            while not self._ended:
                left = min(max(deadline - time.monotonic(), 0) * 1000, SLICE_MS)
                status = load().braid_wait(self.handle, math.ceil(left))
                if status != PENDING:
                    self._end(status)
                elif left == 0:
                    return False
        except BaseException as interruption:
            self._connection.abort(type(interruption).__name__)
            raise
        if self._error:
            raise copy.copy(self._error)
        return True

    def _end(self, status: int) -> None:
        with self._ending:
            if self._ended:
                return  # and the status may only say that the handle is gone
            self._error = None if status == OK else _library.failure(status)
            if self.envelope is not None and status == OK:
                load().braid_request_envelope(self.handle, self.envelope)
            self._ended, self._buffers = True, None
            load().braid_release(self.handle)
            self._connection.in_flight.discard(self)


class Connection:
    """A joined group."""

    def __init__(self, handle: ctypes.c_uint64) -> None:
        self._handle = handle
        self._pid = os.getpid()
        self.in_flight: set[Request] = set()
        self._sweep_at = _SWEEP_AT
        self.aborted = ""  # why, if this rank did it
        rank, size = ctypes.c_int32(), ctypes.c_int32()
        check(load().braid_rank(handle, rank))
        check(load().braid_size(handle, size))
        self.rank, self.size = rank.value, size.value
        _open.add(self)

    @classmethod
    def join(
        cls,
        *,
        publish: Callable[[bytes, Callable[[], bool]], None] | None = None,
        fetch: Callable[[], bytes] | None = None,
        **fields: Any,
    ) -> "Connection":
        """Join with the given fields of a braid_config.

        With `publish` this is rank 0 of a meeting by ticket. Until the join has ended, it is called again and
        again with the ticket, and with a function that tells whether that is still good. With `fetch` this is
        another rank, or a replacement. It is called as often, and returns the latest ticket, or b"" if there is none.
        """
        library, handle = load(), ctypes.c_uint64()
        config = _library.Config(size=ctypes.sizeof(_library.Config), **fields)
        if publish:
            config.ticket = b""
        elif fetch:
            config.ticket = _library.TICKET_LATER
        check(library.braid_join_start(config, handle))
        try:
            ticket = ctypes.create_string_buffer(_library.TICKET_SIZE)
            if publish:
                check(library.braid_ticket(handle, ticket))
            pause_ms = 1
            while (status := library.braid_join_wait(handle, pause_ms)) == PENDING:
                pause_ms = min(2 * pause_ms, SLICE_MS)
                if publish:
                    publish(ticket.value, lambda: library.braid_join_wait(handle, 0) == PENDING)
                elif fetch and (latest := fetch()):
                    check(library.braid_give_ticket(handle, latest))
            check(status)
            return cls(handle)
        except BaseException:
            library.braid_close(handle)
            raise

    def check_process(self) -> None:
        """Refuse a fork before it takes a lock, which a thread that it lacks may hold."""
        if os.getpid() != self._pid:
            raise UsageError("braid: a forked process, such as a DataLoader's worker, cannot use its parent's group")

    def _usable(self) -> ctypes.c_uint64:
        self.check_process()
        if self in _open:
            return self._handle
        if self.aborted:
            raise AbortError(f"braid: this rank has aborted the group: {self.aborted}", (self.rank,))
        raise ClosedError("braid: the group is closed")

    def start(self, name: str, *arguments: object, buffers: object = None) -> Request:
        """Call braid_NAME. The buffers, which the arguments point into, are kept until it is known to have ended."""
        group, request = self._usable(), Request(self, buffers)
        if name in ("recv_tagged", "probe"):
            request.envelope = _library.Envelope()
        if len(self.in_flight) >= self._sweep_at:
            self._sweep()
        self.in_flight.add(request)
        status = getattr(load(), "braid_" + name)(group, *arguments, request.handle)
        if status != OK:
            self.in_flight.discard(request)
            self._usable()  # another thread may have closed it since
            raise _library.failure(status)
        return request

    def _sweep(self) -> None:
        """Let go of the requests that have ended, and of their buffers."""
        started = [request for request in list(self.in_flight) if request.handle]  # another thread may be in `start`
        for request in started:
            with contextlib.suppress(BraidError):
                request.wait(deadline=0)
        self._sweep_at = max(2 * len(self.in_flight), _SWEEP_AT)

    def set_timeout(self, seconds: float) -> None:
        if not seconds > 0:
            raise UsageError(f"braid: a timeout must be more than 0 seconds, not {seconds}")
        milliseconds = math.ceil(seconds * 1000) if seconds < 1e9 else _library.FOREVER
        check(load().braid_set_timeout(self._usable(), milliseconds))

    def counter(self, name: str) -> int:
        value = ctypes.c_uint64()
        check(load().braid_counter(self._usable(), name.encode(), value))
        return value.value

    def abort(self, reason: str) -> None:
        if self in _open:
            self.aborted = self.aborted or reason or "no reason given"
            load().braid_abort(self._handle, reason.encode(errors="replace"))

    def close(self) -> None:
        """Leave the group. It does nothing the second time, or in a fork."""
        try:
            _open.remove(self)
        except KeyError:
            return
        status = load().braid_close(self._handle)
        error = None if status == OK else _library.failure(status)
        self._sweep()
        if error:
            raise error

    def leave(self) -> None:
        """Close, where a peer that has gone no longer matters."""
        with contextlib.suppress(BraidError):
            self.close()
