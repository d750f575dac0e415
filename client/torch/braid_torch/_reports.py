"""What a group can tell about itself, the same for PyTorch and NumPy."""

import ctypes
import json
import os
from pathlib import Path
from typing import Any

from ._connection import Connection
from ._library import check, load


class Reports:
    """Any thread may call these at any time, also while the group is stuck or broken."""

    _connection: Connection

    def counter(self, name: str) -> int:
        """Read one of the counters that braid.h lists, such as "switches"."""
        return self._connection.counter(name)

    def stats(self) -> dict[str, Any]:
        """Return this rank's statistics, under the names of Go's allreduce.Stats. Times are in nanoseconds."""
        return dict(json.loads(self._read("stats")))

    def diagnosis(self) -> list[dict[str, Any]]:
        """Return why the job is slow or stuck, as verdicts with a "kind", a "culprit" and "evidence"."""
        return list(json.loads(self._read("diagnosis")))

    def write_record(self, path: str | os.PathLike[str]) -> None:
        """Write this rank's flight recorder, for `switchd doctor`."""
        Path(path).write_bytes(self._read("record"))

    def _read(self, name: str) -> bytes:
        read, length, capacity = getattr(load(), f"braid_{name}"), ctypes.c_size_t(), 1 << 16
        while True:
            text = ctypes.create_string_buffer(capacity)
            check(read(self._connection._usable(), text, capacity, length))
            if length.value < capacity:
                return text.raw[: length.value]
            capacity = 2 * length.value  # it may have grown again by then
