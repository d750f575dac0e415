"""Collectives on NumPy arrays.

with braid_torch.arrays.join() as group:
    group.allreduce(gradient, "avg")
"""

import os
import weakref
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _regroup
from ._connection import Connection
from ._feedback import FeedbackHandle
from ._library import ANY, MAX_TAG, TYPES, Op, check, code_bits, load, table
from ._reports import Reports
from .errors import UsageError

Array: TypeAlias = NDArray[Any]
OpName = Literal["sum", "avg", "min", "max", "prod", "bit_and", "bit_or", "bit_xor", "and", "or", "xor"]
Code = Literal["none", "bf16", "int8", "int4"]


def join(
    rank: int = 0,
    world_size: int = 0,
    *,
    job: str = "",
    switch: str = "",
    rendezvous: str = "",
    key_file: str | os.PathLike[str] = "",
    timeout: float = 0,
    reproducible: bool = False,
    compress: Code | None = None,
    replacement: bool = False,
) -> "Group":
    """Wait until all ranks have joined. What is not given comes from the launcher and the BRAID_ variables.

    A replacement waits until the running job of that name calls `grow`.
    """
    texts = {"job": job, "switches": switch, "rendezvous": rendezvous, "key_file": key_file, "compress": compress or ""}
    return Group(
        Connection.join(
            rank=_int32(rank),
            world_size=_int32(world_size),
            timeout_ms=round(min(timeout, 1e9) * 1000),
            reproducible=reproducible,
            replacement=replacement,
            publish=None,
            fetch=None,
            **{name: os.fsencode(text) for name, text in texts.items()},
        )
    )


class Feedback(FeedbackHandle):
    """What rounding has left out of the coded sums of one array with `size` elements, which goes into the next."""

    def save(self) -> NDArray[np.float32]:
        """Return a flat copy, for a checkpoint. It differs from rank to rank."""
        values = np.empty(self.size, np.float32)
        self.save_to(values.ctypes.data, values.size)
        return values

    def load(self, values: Array) -> None:
        """Take back what `save` has returned."""
        buffer = _readable(np.asarray(values, np.float32))
        self.load_from(buffer.ctypes.data, buffer.size)


class Envelope(NamedTuple):
    """What a message is: whom it is from, its tag, and its length in elements and in bytes."""

    rank: int
    tag: int
    size: int
    nbytes: int


class Group(Reports):
    """One rank's handle on a job. Every rank makes the same calls in the same order, and each call waits.

    An array is copied only if it is not contiguous. After an error, one that was to be written is undefined.
    A reduction's `compress` takes the place of the group's code, at any size.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.rank, self.size = connection.rank, connection.size
        weakref.finalize(self, connection.leave)

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def allreduce(
        self, array: Array, op: OpName = "sum", *, compress: Code | None = None, feedback: Feedback | None = None
    ) -> Array:
        """Reduce in place, and return the array."""
        buffer = _writable(array)
        self._run("allreduce", (buffer, buffer), buffer.size, *_how(buffer, op, compress), feedback=feedback)
        return _copy_back(array, buffer)

    def reduce(
        self,
        array: Array,
        op: OpName = "sum",
        root: int = 0,
        *,
        compress: Code | None = None,
        feedback: Feedback | None = None,
    ) -> Array | None:
        """Return the reduction on the root, and None elsewhere."""
        src = _readable(array)
        dst = np.empty_like(src) if self.rank == root else None
        self._run("reduce", (dst, src), src.size, *_how(src, op, compress), root, feedback=feedback)
        return dst

    def reduce_scatter(
        self, array: Array, op: OpName = "sum", *, compress: Code | None = None, feedback: Feedback | None = None
    ) -> Array:
        """Reduce an array whose first axis has an entry for each rank, and return this rank's entry."""
        src = self._parted(array)
        dst = np.empty(src.shape[1:], src.dtype)
        self._run("reduce_scatter", (dst, src), dst.size, *_how(src, op, compress), feedback=feedback)
        return dst

    def broadcast(self, array: Array, root: int = 0) -> Array:
        """Overwrite the array with the root's, and return it."""
        buffer = _readable(array) if self.rank == root else _writable(array)
        self._run("broadcast", (buffer,), *_count_and_type(buffer), root)
        return array if self.rank == root else _copy_back(array, buffer)

    def allgather(self, array: Array) -> Array:
        """Return all ranks' arrays, stacked along a new first axis."""
        src = _readable(array)
        dst = np.empty((self.size, *src.shape), src.dtype)
        self._run("allgather", (dst, src), *_count_and_type(src))
        return dst

    def gather(self, array: Array, root: int = 0) -> Array | None:
        """Return what allgather would on the root, and None elsewhere."""
        src = _readable(array)
        dst = np.empty((self.size, *src.shape), src.dtype) if self.rank == root else None
        self._run("gather", (dst, src), *_count_and_type(src), root)
        return dst

    def scatter(self, out: Array, parts: Array | None = None, root: int = 0) -> Array:
        """Fill `out` with this rank's entry of the root's `parts`, and return it."""
        dst, src = _writable(out), None
        if self.rank == root:
            if parts is None or (parts.shape, parts.dtype) != ((self.size, *out.shape), out.dtype):
                raise UsageError(f"braid: scatter: the root's parts must be {(self.size, *out.shape)} of {out.dtype}")
            src = _readable(parts)
        self._run("scatter", (dst, src), *_count_and_type(dst), root)
        return _copy_back(out, dst)

    def alltoall(self, array: Array) -> Array:
        """Send entry r of the first axis to rank r, and return the entries that the ranks sent here."""
        src = self._parted(array)
        dst = np.empty_like(src)
        self._run("alltoall", (dst, src), *_count_and_type(src[:1]))
        return dst

    def allgatherv(self, out: Sequence[Array], array: Array) -> None:
        """Fill out[r] with rank r's array. Here and in the four below, parts have one type and any sizes."""
        self._uneven("allgatherv", self._one_a_rank(out), np.asarray(array))

    def gatherv(self, out: Sequence[Array] | None, array: Array, root: int = 0) -> None:
        """Do as allgatherv on the root. The other ranks' `out` is not used."""
        self._uneven("gatherv", self._one_a_rank(out) if self.rank == root else None, np.asarray(array), root)

    def scatterv(self, out: Array, parts: Sequence[Array] | None = None, root: int = 0) -> None:
        """Fill `out` with this rank's entry of the root's `parts`."""
        self._uneven("scatterv", out, self._one_a_rank(parts) if self.rank == root else None, root)

    def alltoallv(self, out: Sequence[Array], parts: Sequence[Array]) -> None:
        """Send parts[r] to rank r, and fill out[r] with what rank r sends here."""
        self._uneven("alltoallv", self._one_a_rank(out), self._one_a_rank(parts))

    def reduce_scatterv(self, parts: Sequence[Array], op: OpName = "sum") -> Array:
        """Reduce every rank's parts[r] to rank r, and return this rank's."""
        src = [_readable(part) for part in self._one_a_rank(parts)]
        dst = np.empty_like(src[self.rank])
        self._uneven("reduce_scatterv", dst, src, _how(dst, op, None)[1])
        return dst

    def send(self, array: Array, to: int, tag: int = 0) -> None:
        """Return once the other rank has received the array."""
        src = _readable(array)
        self._run("send_tagged", (src,), *_count_and_type(src), to, _chosen("tag", tag))

    def recv(self, out: Array, source: int | None, tag: int | None = 0) -> Array:
        """Fill `out` from another rank's send, and return it. None is any rank, or any tag."""
        dst = _writable(out)
        match = _chosen("rank", source), _chosen("tag", tag)
        self._connection.start("recv_tagged", dst.ctypes.data, *_count_and_type(dst), *match, None, buffers=dst).wait()
        return _copy_back(out, dst)

    def probe(self, source: int | None = None, tag: int | None = None) -> Envelope:
        """Wait for a message that such a recv would take, and describe it. It is still to be received."""
        request = self._connection.start("probe", _chosen("rank", source), _chosen("tag", tag), None)
        request.wait()
        found = request.envelope
        assert found is not None
        return Envelope(found.rank, found.tag, found.count, found.bytes)

    def barrier(self) -> None:
        self._connection.start("barrier").wait()

    def set_timeout(self, seconds: float) -> None:
        """Change how long this rank waits for a late one. math.inf is no limit."""
        self._connection.set_timeout(seconds)

    def abort(self, reason: str) -> None:
        """Make every rank's calls raise an AbortError."""
        self._connection.abort(reason)

    def shrink(self) -> "Group":
        """After a RankLostError, make a group of the ranks that are left."""
        return Group(_regroup.shrink(self._connection))

    def waiting(self) -> int:
        """Return how many replacements wait to be admitted. All ranks call it, and get the same answer."""
        return _regroup.waiting(self._connection)

    def grow(self) -> "Group":
        """Shrink, and admit the replacements that wait, as the highest ranks."""
        return Group(_regroup.grow(self._connection))

    def origin(self) -> list[int]:
        """For a group from `shrink` or `grow`, return each rank's number in the old one, or -1 if it is new."""
        return _regroup.origin(self._connection)

    def close(self) -> None:
        """Leave the group, as dropping it or the interpreter's exit would."""
        self._connection.close()

    def _one_a_rank(self, parts: Sequence[Array] | None) -> list[Array]:
        if parts is None or len(parts) != self.size:
            raise UsageError(f"braid: this needs a list of {self.size} arrays, one a rank")
        return list(parts)

    def _uneven(self, name: str, out: "_Side", values: "_Side", *numbers: int) -> None:
        dst = [_writable(array) for array in _arrays(out)]
        src = [_readable(array) for array in _arrays(values)]
        if len(kinds := {array.dtype for array in dst + src}) > 1:
            raise UsageError(f"braid: the arrays of a call must have one type, not {sorted(map(str, kinds))}")
        code = _count_and_type((dst + src)[0])[1]
        arguments = (*_describe(out, dst), *_describe(values, src), code, *map(_int32, numbers))
        self._connection.start(name, *arguments, buffers=(dst, src)).wait()
        for array, buffer in zip(_arrays(out), dst, strict=True):
            _copy_back(array, buffer)

    def _parted(self, array: Array) -> Array:
        src = _readable(array)
        if src.shape[:1] != (self.size,):
            raise UsageError(f"braid: an array of shape {src.shape} does not have {self.size} entries, one a rank")
        return src

    def _run(
        self, name: str, buffers: tuple[Array | None, ...], count: int, *numbers: int, feedback: Feedback | None = None
    ) -> None:
        addresses = [None if buffer is None else buffer.ctypes.data for buffer in buffers]
        arguments = [*addresses, count, *map(_int32, numbers)]
        if feedback is not None:
            name += "_feedback"
            arguments.append(feedback.handle)
        self._connection.start(name, *arguments, buffers=buffers).wait()


def to_float16(array: Array) -> NDArray[np.float16]:
    """Round float32 to the nearest float16, as astype does, but with the processor's vector instructions."""
    return _convert(array, "float32", "float16")


def from_float16(array: Array) -> NDArray[np.float32]:
    return _convert(array, "float16", "float32")


def to_bfloat16(array: Array) -> NDArray[np.uint16]:
    """Round float32 to the nearest bfloat16, and return its bits, since NumPy has no such type."""
    return _convert(array, "float32", "bfloat16")


def from_bfloat16(bits: Array) -> NDArray[np.float32]:
    return _convert(bits, "bfloat16", "float32")


def _convert(array: Array, given: str, wanted: str) -> Array:
    held_as = {"bfloat16": "uint16"}
    src = _readable(array)
    if src.dtype.name not in (given, held_as.get(given)):
        raise UsageError(f"braid: this converts {held_as.get(given, given)}, not {src.dtype}")
    dst = np.empty(src.shape, held_as.get(wanted, wanted))
    check(load().braid_convert(dst.ctypes.data, TYPES[wanted], src.ctypes.data, TYPES[given], src.size))
    return dst


# One side of an uneven call: an array, one for each rank, or nothing on this rank.
_Side: TypeAlias = "Array | list[Array] | None"


def _arrays(side: _Side) -> list[Array]:
    if side is None:
        return []
    return side if isinstance(side, list) else [side]


def _describe(side: _Side, buffers: list[Array]) -> tuple[Any, Any]:
    parts = [(buffer.ctypes.data, _count_and_type(buffer)[0]) for buffer in buffers]
    if side is None:
        return None, None
    return table(parts) if isinstance(side, list) else parts[0]


def _chosen(what: str, number: int | None) -> int:
    if number is None:
        return ANY
    if not 0 <= number <= MAX_TAG:
        raise UsageError(f"braid: there is no {what} {number}")
    return int(number)


def _int32(number: int) -> int:
    """ctypes would wrap it in silence."""
    if not -(2**31) <= number < 2**31:
        raise UsageError(f"braid: {number} is out of range")
    return int(number)


def _readable(array: Array) -> Array:
    buffer: Array = np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])
    if buffer.dtype.hasobject or not buffer.dtype.isnative:
        raise UsageError(f"braid: arrays of {buffer.dtype} hold objects or swapped bytes, and cannot be sent")
    return buffer


def _writable(array: Array) -> Array:
    if not isinstance(array, np.ndarray) or not array.flags.writeable:
        raise UsageError("braid: the result needs a NumPy array that is not read-only")
    return _readable(array)


def _copy_back(array: Array, buffer: Array) -> Array:
    if buffer is not array:
        array[...] = buffer
    return array


def _how(array: Array, op: str, code: Code | None) -> tuple[int, int]:
    """Return the library's type and op for a reduction."""
    if op.upper() not in Op.__members__:
        raise UsageError(f"braid: {op!r} is not one of {', '.join(Op.__members__).lower()}")
    native = Op[op.upper()]
    logical = array.dtype.name == "bool" and native in (Op.AND, Op.OR, Op.XOR)
    if array.dtype.name not in TYPES and not logical:
        raise UsageError(f"braid: cannot reduce {array.dtype}, only {', '.join(TYPES)}, and bool by and, or and xor")
    return _count_and_type(array)[1], native | code_bits(code)


def _count_and_type(array: Array) -> tuple[int, int]:
    """Return the count and type under which an array is moved: bytes, if Braid has no type of its own for it."""
    if array.dtype.name in TYPES:
        return array.size, TYPES[array.dtype.name]
    return array.nbytes, TYPES["uint8"]
