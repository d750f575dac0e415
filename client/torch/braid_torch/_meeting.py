"""Joining through a store of torch.distributed.

A store can outlive a group, and even its processes when torchrun restarts them, so a ticket under a fixed key
could be stale. Instead each rank draws a fresh number, and only a rank 0 that is joining just now answers it.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from ._connection import Connection
from ._variables import variable

_DRAWN = "braid/drawn"

_joined: ContextVar[Connection | None] = ContextVar("joined", default=None)


def _answer(number: int) -> str:
    return f"braid/ticket/{number}"


def settings(rank: int, size: int, timeout: timedelta) -> dict[str, Any]:
    """Return the fields of a braid_config. BRAID_TIMEOUT wins, since PyTorch passes a timeout even if nobody did."""
    milliseconds = 0 if variable("BRAID_TIMEOUT") else timeout // timedelta(milliseconds=1)
    return {"rank": rank, "world_size": 0 if _inherits_one(size) else size, "timeout_ms": milliseconds}


def _inherits_one(size: int) -> bool:
    """A world of one from the environment is left to the library, which refuses it if a launcher says otherwise."""
    inherited = [variable(name) for name in ("RANK", "WORLD_SIZE", "BRAID_WORLD_SIZE")] == ["0", "1", ""]
    return size == 1 and inherited and not dist.is_initialized()


@contextlib.contextmanager
def already(connection: Connection) -> Iterator[None]:
    """Give a connection to the process group that is made meanwhile: PyTorch passes it nothing of ours."""
    token = _joined.set(connection)
    try:
        yield
    finally:
        _joined.reset(token)


def join(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Connection:
    if connection := _joined.get():
        return connection
    if rank > 0:
        return Connection.join(publish=None, fetch=_asker(store), **settings(rank, size, timeout))
    return Connection.join(publish=_answerer(store), fetch=None, **settings(rank, size, timeout))


def _answerer(store: dist.Store) -> Callable[[bytes, Callable[[], bool]], None]:
    answered = 0

    def publish(ticket: bytes, good: Callable[[], bool]) -> None:
        nonlocal answered
        drawn = store.add(_DRAWN, 0)
        if drawn > answered and good():  # or else these numbers may be for the next group
            numbers = range(answered + 1, drawn + 1)
            store.multi_set([_answer(number) for number in numbers], [ticket.decode()] * len(numbers))
            answered = drawn

    return publish


def _asker(store: dist.Store) -> Callable[[], bytes]:
    """Poll, because the store's own wait does not end for Ctrl-C. The library keeps the time."""
    key, ticket = _answer(store.add(_DRAWN, 1)), b""

    def fetch() -> bytes:
        nonlocal ticket
        if not ticket and store.check([key]):
            ticket = bytes(store.get(key))
        return ticket

    return fetch
