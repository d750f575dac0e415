"""Turns tensors into the library's buffers, and PyTorch's reductions into its own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from ._connection import Connection, Request
from ._library import TYPES, Op, code_bits
from .errors import MismatchError, UsageError

_TYPES = {getattr(torch, name): code for name, code in TYPES.items()}
_OPS = {"SUM": Op.SUM, "PREMUL_SUM": Op.SUM, "AVG": Op.AVG, "MIN": Op.MIN, "MAX": Op.MAX, "PRODUCT": Op.PROD}
_BOOL_OPS = {"SUM": Op.MAX, "MAX": Op.MAX, "BOR": Op.MAX, "PRODUCT": Op.MIN, "MIN": Op.MIN, "BAND": Op.MIN}
_BITWISE = {"BAND": torch.bitwise_and, "BOR": torch.bitwise_or, "BXOR": torch.bitwise_xor}
_MARKS = ("BAND", "BXOR", "BOR")  # only BXOR is folded on bool, which can hold its place here

# For each reduction, the collective that brings every rank's values to those that want the result.
_UNREDUCED = {"allreduce": "allgather", "reduce": "gather", "reduce_scatter": "alltoall"}


def usable(tensor: Tensor) -> Tensor:
    """Return the tensor's memory as a plain tensor, which autograd does not watch."""
    if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
        tensor = tensor.trigger_wait()
    if not tensor.is_cpu:
        raise UsageError(
            f"braid: this tensor is on {tensor.device}, and Braid carries only CPU tensors: "
            "move it with .cpu(), or use a group of that device's backend, such as NCCL"
        )
    if tensor.layout != torch.strided or tensor.is_quantized:
        raise UsageError("braid: sparse and quantized tensors are not supported: make it dense first")
    return tensor.data


def require_alike(tensors: Sequence[Tensor], like: Tensor, what: str, parts: int = 1) -> None:
    """The library sees only addresses, so it is here that a buffer which is too short must be caught."""
    for tensor in tensors:
        if tensor.dtype != like.dtype or tensor.numel() != parts * like.numel():
            raise UsageError(
                f"braid: {what} has {tensor.numel()} elements of {tensor.dtype}, "
                f"and must have {parts * like.numel()} of {like.dtype}"
            )


def _direct(tensor: Tensor) -> bool:
    lazy = tensor.is_conj() or tensor.is_neg()
    return tensor.is_contiguous() and not lazy and tensor.data_ptr() % tensor.element_size() == 0


def _count_and_type(part: Tensor) -> tuple[int, int]:
    """Return the count and type under which a tensor travels."""
    if part.dtype in _TYPES:
        return part.numel(), _TYPES[part.dtype]
    if part.is_complex():
        return 2 * part.numel(), _TYPES[part.real.dtype]
    return part.numel() * part.element_size(), TYPES["uint8"]


class Plan:
    """The calls to make for one of PyTorch's, and the steps to take after them. Until `start`, it has no effect."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.steps: list[Callable[[], object]] = []
        self._calls: list[Callable[[], Request]] = []

    def start(self, requests: list[Request]) -> None:
        for call in self._calls:
            requests.append(call())

    def source(self, tensor: Tensor) -> Tensor:
        """Return a buffer with the tensor's values: itself, if it can be."""
        tensor = usable(tensor)
        return tensor if _direct(tensor) else tensor.clone(memory_format=torch.contiguous_format)

    def target(self, tensor: Tensor, keep: bool = False) -> Tensor:
        """Return a buffer whose values will end up in the tensor. With `keep`, it begins with the tensor's."""
        tensor = usable(tensor)
        if _direct(tensor):
            return tensor
        buffer = self.source(tensor) if keep else torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
        self.steps.append(lambda: tensor.copy_(buffer))
        return buffer

    def packed_source(self, tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([usable(tensor).reshape(-1) for tensor in tensors])

    def packed_target(self, tensors: Sequence[Tensor]) -> Tensor:
        parts = [usable(tensor) for tensor in tensors]
        buffer = parts[0].new_empty((len(parts), parts[0].numel()))
        self.steps.append(lambda: [part.copy_(row.view(part.shape)) for part, row in zip(parts, buffer, strict=True)])
        return buffer

    def barrier(self) -> None:
        self._calls.append(functools.partial(self.connection.start, "barrier"))

    def move(
        self, name: str, buffers: Sequence[Tensor | None], part: Tensor, *numbers: int, over: Connection | None = None
    ) -> None:
        """Add a call whose count and type are those of `part`, and whose last arguments are the numbers."""
        addresses = [None if buffer is None else buffer.data_ptr() for buffer in buffers]
        start = (over or self.connection).start
        self._calls.append(
            functools.partial(start, name, *addresses, *_count_and_type(part), *numbers, buffers=buffers)
        )

    def reduce(
        self,
        name: str,
        dst: Tensor | None,
        src: Tensor,
        op: Any,
        *root: int,
        code: str | None = None,
        feedback: int = 0,
    ) -> None:
        """Add a reduction by a ReduceOp, between buffers. `feedback` is a handle of the library's, or 0."""
        how = (op.op if type(op) is ReduceOp else op).name
        part = src if dst is None else dst
        native = (_BOOL_OPS if src.dtype == torch.bool else _OPS).get(how)
        if native is None and how in _BITWISE and not (src.is_floating_point() or src.is_complex()):
            self._fold(_UNREDUCED[name], dst, src, how, *root)
            return
        adds = native in (Op.SUM, Op.AVG)
        if native is None or not (src.dtype in _TYPES or src.dtype == torch.bool or (src.is_complex() and adds)):
            raise UsageError(f"braid: {how} is not defined on {src.dtype}")
        if how == "PREMUL_SUM":
            src = (src * op.__getstate__()[1]).to(src.dtype).reshape(src.shape)
        self.move(name + "_feedback", (dst, src), part, native | code_bits(code), *root, feedback)

    def _fold(self, name: str, dst: Tensor | None, src: Tensor, how: str, *root: int) -> None:
        """Reduce on arrival, by an op that switches do not have.

        The library sees only a copy, so each part ends in a mark of the op, for the receiver to compare.
        """
        size, mark = self.connection.size, _MARKS.index(how)
        parts = size if name == "alltoall" else 1
        marked = torch.cat([src.reshape(parts, src.numel() // parts), src.new_full((parts, 1), mark)], dim=1)
        if dst is None:
            self.move(name, (None, marked), marked[0], *root)
            return
        rows = marked.new_empty((size, marked.shape[1]))
        self.move(name, (rows, marked), marked[0], *root)

        def combine() -> None:
            if unlike := tuple(rank for rank, theirs in enumerate(rows[:, -1].tolist()) if theirs != mark):
                raise MismatchError(f"braid: unlike calls: ranks {list(unlike)} do not reduce by {how}", unlike)
            dst.copy_(functools.reduce(_BITWISE[how], rows[:, :-1]).view(dst.shape))

        self.steps.insert(0, combine)  # before dst is copied on
