"""A store for a default group that has outlived its first one, so that `new_group` goes on working."""

import contextlib
import ctypes
import functools
import socket
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from ._connection import Connection
from ._library import TYPES
from .errors import BraidError

_PATIENCE = timedelta(minutes=5)
_LOOPBACK = "127.0.0.1"


class GroupStore(dist.Store):
    """A TCPStore at a group's rank 0. All ranks make it together; with `local` it keeps to loopback.

    The others connect at its first use. Most programs never use it, and their recovery must not hang on a connection.
    """

    def __init__(self, connection: Connection, local: bool) -> None:
        super().__init__()
        self._address = address = ctypes.create_string_buffer(512)
        if connection.rank == 0:
            self._store, port = _serve(local)
            address.value = f"{_LOOPBACK if local else socket.gethostname()} {port}".encode()
        with contextlib.suppress(BraidError):  # the group is broken then, and says so at its first call
            arguments = ctypes.addressof(address), len(address), TYPES["uint8"], 0
            connection.start("broadcast", *arguments, buffers=address).wait()

    @functools.cached_property
    def _store(self) -> dist.Store:
        host, _, port = self._address.value.decode(errors="replace").partition(" ")
        if not port.isdecimal():
            raise BraidError("braid: the default group broke before it had a store: shrink it again")
        return dist.TCPStore(host, int(port), timeout=_PATIENCE)

    def set(self, *arguments: Any) -> Any:
        return self._store.set(*arguments)

    def get(self, *arguments: Any) -> Any:
        return self._store.get(*arguments)

    def add(self, *arguments: Any) -> Any:
        return self._store.add(*arguments)

    def compare_set(self, *arguments: Any) -> Any:
        return self._store.compare_set(*arguments)

    def check(self, *arguments: Any) -> Any:
        return self._store.check(*arguments)

    def wait(self, *arguments: Any) -> Any:
        return self._store.wait(*arguments)

    def delete_key(self, *arguments: Any) -> Any:
        return self._store.delete_key(*arguments)

    def num_keys(self) -> Any:
        return self._store.num_keys()


def _serve(local: bool) -> tuple[dist.Store, int]:
    listener = socket.create_server((_LOOPBACK if local else "", 0))
    port = listener.getsockname()[1]
    store = dist.TCPStore(
        _LOOPBACK, port, is_master=True, timeout=_PATIENCE, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    return store, port
