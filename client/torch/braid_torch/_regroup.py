"""The library's calls that change who is in a group. They know no kind of array."""

import ctypes
import threading
from collections.abc import Callable

from ._connection import SLICE_MS, Connection
from ._library import TICKET_SIZE, check, load


def shrink(connection: Connection) -> Connection:
    return _successor(connection, load().braid_shrink)


def grow(connection: Connection) -> Connection:
    return _successor(connection, load().braid_grow)


def waiting(connection: Connection) -> int:
    group, count = connection._usable(), ctypes.c_int32()
    _interruptibly(connection, lambda: check(load().braid_waiting(group, count)))
    return count.value


def origin(connection: Connection) -> list[int]:
    ranks = (ctypes.c_int32 * connection.size)()
    check(load().braid_origin(connection._usable(), ranks, len(ranks)))
    return list(ranks)


def ticket(connection: Connection) -> bytes:
    text = ctypes.create_string_buffer(TICKET_SIZE)
    check(load().braid_ticket(connection._usable(), text))
    return text.value


def _successor(connection: Connection, regroup: Callable[[ctypes.c_uint64, ctypes.c_uint64], int]) -> Connection:
    group, handle = connection._usable(), ctypes.c_uint64()
    try:
        _interruptibly(connection, lambda: check(regroup(group, handle)))
        return Connection(handle)
    except BaseException:
        if handle.value:  # it was made just as the interruption came
            load().braid_close(handle)
        raise


def _interruptibly(connection: Connection, call: Callable[[], None]) -> None:
    """Make a call that has no time limit on another thread, since Python runs signal handlers only between calls.

    An exception that interrupts the wait, as Ctrl-C does, leaves the group, which ends the call.
    """
    errors: list[Exception] = []
    ended = threading.Event()

    def run() -> None:
        try:
            call()
        except Exception as error:
            errors.append(error)
        ended.set()

    threading.Thread(target=run, name="braid-regroup", daemon=True).start()
    try:
        while not ended.wait(SLICE_MS / 1000):
            pass
    except BaseException as interruption:
        connection.abort(type(interruption).__name__)
        connection.leave()
        ended.wait()
        raise
    if errors:
        raise errors.pop()
