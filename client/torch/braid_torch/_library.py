"""braid.h, for ctypes, which lets go of the GIL in every call."""

import ctypes
import enum
import functools
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from . import errors

OK, PENDING = 0, 1
TICKET_SIZE = 2049
TICKET_LATER = b"later"
ANY = -1  # rank or tag
MAX_TAG = 2**31 - 1
FOREVER = -1

_TYPE_NAMES = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
TYPES = {name: code for code, name in enumerate(_TYPE_NAMES.split(), 1)}


class Op(enum.IntEnum):
    SUM = 1
    AVG = 2
    MIN = 3
    MAX = 4
    PROD = 5
    BIT_AND = 6
    BIT_OR = 7
    BIT_XOR = 8
    AND = 9
    OR = 10
    XOR = 11


_CODES = {None: 0, "none": 0x10, "bf16": 0x20, "int8": 0x30, "int4": 0x40}


def code_bits(code: str | None) -> int:
    """Return what chooses a code when it is added to an Op. None leaves the choice to the group."""
    if code not in _CODES:
        raise errors.UsageError(f"braid: {code!r} is not one of none, bf16, int8 and int4")
    return _CODES[code]


def table(parts: Sequence[tuple[int, int]]) -> tuple[Any, Any]:
    """Turn each rank's address and count into the two arrays of an uneven call."""
    addresses, counts = zip(*parts, strict=True)
    return (c_void_p * len(parts))(*addresses), (c_size_t * len(parts))(*counts)


class Envelope(ctypes.Structure):
    _fields_ = (("rank", c_int32), ("tag", c_int32), ("count", c_uint64), ("bytes", c_uint64))


class Config(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("rank", c_int32),
        ("world_size", c_int32),
        ("job", c_char_p),
        ("switches", c_char_p),
        ("rendezvous", c_char_p),
        ("key_file", c_char_p),
        ("ticket", c_char_p),
        ("timeout_ms", c_int64),
        ("dead_after_ms", c_int64),
        ("insecure", c_int32),
        ("reproducible", c_int32),
        ("compress", c_char_p),
        ("replacement", c_int64),
    )


_OUT = POINTER(c_uint64)
_ONE_BUFFER = (c_uint64, c_void_p, c_size_t, c_int32)
_TWO_BUFFERS = (c_uint64, c_void_p, c_void_p, c_size_t, c_int32)
_PART, _PARTS = (c_void_p, c_size_t), (POINTER(c_void_p), POINTER(c_size_t))
_REPORT = (c_uint64, c_char_p, c_size_t, POINTER(c_size_t))
_ARGUMENTS = {
    "join_start": (POINTER(Config), _OUT),
    "join_wait": (c_uint64, c_int64),
    "ticket": (c_uint64, c_char_p),
    "rank": (c_uint64, POINTER(c_int32)),
    "size": (c_uint64, POINTER(c_int32)),
    "counter": (c_uint64, c_char_p, _OUT),
    "abort": (c_uint64, c_char_p),
    "shrink": (c_uint64, _OUT),
    "grow": (c_uint64, _OUT),
    "waiting": (c_uint64, POINTER(c_int32)),
    "origin": (c_uint64, POINTER(c_int32), c_size_t),
    "give_ticket": (c_uint64, c_char_p),
    "close": (c_uint64,),
    "allreduce": (*_TWO_BUFFERS, c_int32, _OUT),
    "reduce": (*_TWO_BUFFERS, c_int32, c_int32, _OUT),
    "reduce_scatter": (*_TWO_BUFFERS, c_int32, _OUT),
    "allreduce_feedback": (*_TWO_BUFFERS, c_int32, c_uint64, _OUT),
    "reduce_feedback": (*_TWO_BUFFERS, c_int32, c_int32, c_uint64, _OUT),
    "reduce_scatter_feedback": (*_TWO_BUFFERS, c_int32, c_uint64, _OUT),
    "feedback_create": (c_size_t, _OUT),
    "feedback_save": (c_uint64, c_void_p, c_size_t),
    "feedback_load": (c_uint64, c_void_p, c_size_t),
    "feedback_destroy": (c_uint64,),
    "broadcast": (*_ONE_BUFFER, c_int32, _OUT),
    "allgather": (*_TWO_BUFFERS, _OUT),
    "gather": (*_TWO_BUFFERS, c_int32, _OUT),
    "scatter": (*_TWO_BUFFERS, c_int32, _OUT),
    "alltoall": (*_TWO_BUFFERS, _OUT),
    "barrier": (c_uint64, _OUT),
    "allgatherv": (c_uint64, *_PARTS, *_PART, c_int32, _OUT),
    "gatherv": (c_uint64, *_PARTS, *_PART, c_int32, c_int32, _OUT),
    "scatterv": (c_uint64, *_PART, *_PARTS, c_int32, c_int32, _OUT),
    "alltoallv": (c_uint64, *_PARTS, *_PARTS, c_int32, _OUT),
    "reduce_scatterv": (c_uint64, *_PART, *_PARTS, c_int32, c_int32, _OUT),
    "send_tagged": (*_ONE_BUFFER, c_int32, c_int32, _OUT),
    "recv_tagged": (*_ONE_BUFFER, c_int32, c_int32, POINTER(Envelope), _OUT),
    "probe": (c_uint64, c_int32, c_int32, POINTER(Envelope), _OUT),
    "request_envelope": (c_uint64, POINTER(Envelope)),
    "set_timeout": (c_uint64, c_int64),
    "convert": (c_void_p, c_int32, c_void_p, c_int32, c_size_t),
    "stats": _REPORT,
    "diagnosis": _REPORT,
    "record": _REPORT,
    "wait": (c_uint64, c_int64),
    "release": (c_uint64,),
    "error_ranks": (POINTER(c_int32), c_size_t),
}

_ERRORS: dict[int, type[errors.BraidError]] = {
    2: errors.UsageError,
    3: errors.RankLostError,
    4: errors.LateRankError,
    5: errors.MismatchError,
    6: errors.AbortError,
    7: errors.ClosedError,
    9: errors.UsageError,  # in a fork
}


@functools.cache
def load() -> ctypes.CDLL:
    """Load the library at its first use, not at import: a process that forks before then leaves its children free."""
    path = Path(__file__).with_name("libbraid.so")
    if not path.exists():
        raise errors.BraidError(f"{path} is missing: install the package with pip, which builds it")
    try:  # The plugin for NCCL may have brought one in, and a process can have only one Go runtime.
        library = ctypes.CDLL("libbraid.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        library = ctypes.CDLL(str(path))
    for name, arguments in _ARGUMENTS.items():
        getattr(library, f"braid_{name}").argtypes = arguments
    library.braid_error_ranks.restype = c_size_t
    library.braid_error_message.restype = c_char_p
    return library


def failure(status: int) -> errors.BraidError:
    """Describe the call that has just failed on this thread."""
    ranks = (c_int32 * 256)()
    count = load().braid_error_ranks(ranks, len(ranks))
    message = load().braid_error_message().decode(errors="replace")
    return _ERRORS.get(status, errors.BraidError)(message, tuple(ranks[:count]))


def check(status: int) -> None:
    if status != OK:
        raise failure(status)
