"""PyTorch's default group, exchanged for a smaller or a larger one while the program runs."""

import dataclasses
import os
import sys
import warnings
from typing import Any

import torch.distributed as dist

from . import _meeting, _regroup
from ._connection import Connection
from ._store import GroupStore
from ._ticket_file import TicketFile
from ._variables import is_on, variable
from .backend import NAME, ProcessGroupBraid
from .errors import UsageError


@dataclasses.dataclass
class _Process:
    """What outlives each default group."""

    tickets: TicketFile | None = None
    store: GroupStore | None = None  # PyTorch does not keep the Python half of a store alive
    newcomer: bool = False  # it came as a replacement, and has yet to be given the job's state


process = _Process()


def init_process_group(ticket_file: str | os.PathLike[str] | None = None, **arguments: Any) -> None:
    """Make a default group that replacements can find. With BRAID_REPLACEMENT=1, wait to be admitted to one.

    With a `ticket_file`, which all machines must see, the first ranks meet as `dist.init_process_group("braid",
    **arguments)` has them. Without one, all meet by the job's name, as Go's ranks do, and need no store.
    """
    if dist.is_initialized():
        raise UsageError("braid: there is a default group already: call this in place of dist.init_process_group")
    if ticket_file is None and arguments:
        raise UsageError(f"braid: {', '.join(arguments)}: ranks that have no ticket_file take the BRAID_ variables")
    _forget_tickets()
    process.newcomer = is_on("BRAID_REPLACEMENT")
    if ticket_file is None:
        _install(Connection.join())
        return
    process.tickets = tickets = TicketFile(ticket_file)
    try:
        if process.newcomer:
            _install(Connection.join(fetch=tickets.read, replacement=1))
        else:
            _found_job(tickets, arguments)
        tickets.hold()
    except BaseException:
        _forget_tickets()
        raise


def _found_job(tickets: TicketFile, arguments: dict[str, Any]) -> None:
    dist.init_process_group(NAME, **arguments)
    try:
        if dist.get_rank() == 0:
            tickets.claim()
            tickets.write(_regroup.ticket(default_connection()))
        dist.barrier()
    except Exception as error:
        default_connection().abort(str(error))
        dist.destroy_process_group()
        raise


def _forget_tickets() -> None:
    if process.tickets:
        process.tickets.close()
    process.tickets = None


def shrink_group() -> dist.ProcessGroup:
    """Make the ranks that are left the default group, numbered in their old order, and destroy all other groups.

    All those ranks call it. They agree among themselves on who is gone, and need no store.
    """
    connection = default_connection()
    for group in list(dist.distributed_c10d._world.pg_map):
        if group is not dist.group.WORLD:
            group.abort()  # a rank that waits there would never come here
    return _succeed(_regroup.shrink(connection))


def grow_group() -> dist.ProcessGroup:
    """Do as `shrink_group` does, and admit the replacements that wait, as the highest ranks."""
    return _succeed(_regroup.grow(default_connection()))


def waiting() -> int:
    """Return how many replacements wait to be admitted. All ranks call it, and get the same answer."""
    return _regroup.waiting(default_connection())


def origin() -> list[int]:
    """After `shrink_group` or `grow_group`, return each rank's number in the old group, or -1 if it is new."""
    return _regroup.origin(default_connection())


def default_connection() -> Connection:
    group = dist.group.WORLD
    if not isinstance(group, ProcessGroupBraid):
        raise UsageError('braid: this needs a default group whose only backend is "braid"')
    return group._connection


def _succeed(connection: Connection) -> dist.ProcessGroup:
    dist.destroy_process_group()
    if process.tickets and connection.rank == 0:
        _publish(process.tickets, connection)
    _install(connection)
    return dist.group.WORLD


def _publish(tickets: TicketFile, connection: Connection) -> None:
    try:
        tickets.write(_regroup.ticket(connection))
    except OSError as error:
        warnings.warn(f"braid: replacements may not find this job, which goes on: {error}", stacklevel=1)


def _install(connection: Connection) -> None:
    process.store = GroupStore(connection, local=not (variable("BRAID_KEY_FILE") or is_on("BRAID_INSECURE")))
    hook = sys.excepthook
    with _meeting.already(connection):
        dist.init_process_group(NAME, store=process.store, rank=connection.rank, world_size=connection.size)
    sys.excepthook = hook  # or every line of a traceback gains one more "[rank0]:" each time
