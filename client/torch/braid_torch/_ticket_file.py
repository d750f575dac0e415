"""A file that has a running job's latest ticket. Unlike PyTorch's store, it outlives rank 0."""

import errno
import fcntl
import os
import tempfile
from pathlib import Path

from .errors import UsageError


class TicketFile:
    """All ranks of the job hold a shared lock beside it, so that no second job can draw its replacements away."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        try:
            self._lock = os.open(f"{self.path}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except OSError as error:
            raise UsageError(f"braid: cannot keep a ticket in {self.path}: {error.strerror}") from None

    def claim(self) -> None:
        """Refuse a file that a running job has. Rank 0 calls it before any rank of its job holds the file."""
        if not self._take(fcntl.LOCK_EX):
            raise UsageError(f"braid: {self.path} is the ticket file of a job that is running: give each job its own")
        self.hold()

    def hold(self) -> None:
        self._take(fcntl.LOCK_SH)

    def _take(self, kind: int) -> bool:
        try:
            fcntl.lockf(self._lock, kind | fcntl.LOCK_NB)  # of the kind that forked workers do not inherit
        except OSError as error:
            return error.errno not in (errno.EACCES, errno.EAGAIN)  # any other is a file system without locks
        return True

    def read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ESTALE):  # it is yet to come, or NFS has just seen it replaced
                return b""
            raise

    def write(self, ticket: bytes) -> None:
        """Replace the file at once, with one that only this user can read."""
        descriptor, name = tempfile.mkstemp(dir=self.path.parent, prefix=self.path.name + ".")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(ticket)
            Path(name).replace(self.path)
        finally:
            Path(name).unlink(missing_ok=True)

    def close(self) -> None:
        os.close(self._lock)
