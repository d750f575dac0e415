"""monitored_barrier: a barrier at which rank 0 hears from each rank, so that it can name all who are late."""

import functools
import time
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ._connection import Connection
from ._library import MAX_TAG, TYPES
from .errors import LateRankError

_NOTHING = (None, 0, TYPES["uint8"])


def hear_from_all(connection: Connection, timeout: timedelta) -> None:
    """Return on rank 0 when all have come, and on another when rank 0 has heard it."""
    if connection.rank > 0:
        connection.start("send_tagged", *_NOTHING, 0, MAX_TAG).wait()
        return
    deadline = time.monotonic() + timeout.total_seconds()
    arrivals = [connection.start("recv_tagged", *_NOTHING, rank, MAX_TAG, None) for rank in range(1, connection.size)]
    if late := tuple(rank for rank, arrival in enumerate(arrivals, 1) if not arrival.wait(deadline)):
        words = f"ranks {list(late)} have not reached monitored_barrier after {timeout}"
        connection.abort(words)
        raise LateRankError(f"braid: {words}", late)


def admit(kind: type) -> None:
    """Wrap dist.monitored_barrier where it refuses every backend but Gloo. Other groups still go to PyTorch's."""
    if torch.__version__ >= (2, 14):
        return
    original = c10d.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(group: Any = None, timeout: Any = None, wait_all_ranks: bool = False) -> Any:
        chosen = group or dist.group.WORLD
        if not isinstance(chosen, kind):
            return original(group, timeout, wait_all_ranks)
        if timeout is None:
            timeout = dist.default_pg_timeout
        elif isinstance(timeout, float):
            timeout = timedelta(seconds=timeout)
        c10d._check_valid_timeout(timeout)
        return chosen.monitored_barrier(timeout, wait_all_ranks)  # type: ignore[attr-defined]

    dist.monitored_barrier = c10d.monitored_barrier = monitored_barrier
