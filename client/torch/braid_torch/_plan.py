"""Turns tensors into the library's buffers, and PyTorch's reductions into its own."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from ._connection import Connection, Request
from ._library import TYPES, Op, code_bits, table
from .errors import UsageError

_TYPES = {getattr(torch, name): code for name, code in TYPES.items()}
_OPS = {"SUM": Op.SUM, "PREMUL_SUM": Op.SUM, "AVG": Op.AVG, "MIN": Op.MIN, "MAX": Op.MAX, "PRODUCT": Op.PROD}
_INTEGER_OPS = {"SUM": Op.SUM, "MIN": Op.MIN, "MAX": Op.MAX, "PRODUCT": Op.PROD}
_INTEGER_OPS |= {"BAND": Op.BIT_AND, "BOR": Op.BIT_OR, "BXOR": Op.BIT_XOR}
_BOOL_OPS = {"SUM": Op.OR, "MAX": Op.OR, "BOR": Op.OR, "PRODUCT": Op.AND, "MIN": Op.AND, "BAND": Op.AND, "BXOR": Op.XOR}
_COMPLEX_OPS = {"SUM": Op.SUM, "PREMUL_SUM": Op.SUM, "AVG": Op.AVG}
_COUNTS = (torch.int32, torch.int64)  # a sum of narrower integers would overflow before it was divided
_OP_NAMES: dict[int, str] = {int(kind): name for name, kind in ReduceOp.RedOpType.__members__.items()}

# One side of a call: contiguous memory, a list of that with a part for each rank, or nothing on this rank.
Buffer: TypeAlias = Tensor | list[Tensor] | None
Step: TypeAlias = Callable[[], object]


class Call(NamedTuple):
    """One call of the library. `start` takes dst and src, or the same range of each of their parts."""

    start: Callable[[Any, Any], Request]
    dst: Buffer
    src: Buffer
    longest: int = 0  # elements in any rank's longest part; 0 unless all ranks know it, and may cut the call alike
    parts: int = 1  # in the wider of dst and src, on any rank


class Plan:
    """The calls to make for one of PyTorch's, and the steps to take after them. Making it has no effect."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.rank, self.size = connection.rank, connection.size
        self.device: torch.device | None = None  # of all its tensors
        self.calls: list[Call] = []
        self.steps: list[Step] = []

    def start(self, requests: list[Request]) -> None:
        for call in self.calls:
            requests.append(call.start(call.dst, call.src))

    def usable(self, tensor: Tensor) -> Tensor:
        """Return the tensor's memory as a plain tensor, which autograd does not watch."""
        if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
            tensor = tensor.trigger_wait()
        if not (tensor.is_cpu or tensor.is_cuda):
            raise UsageError(f"braid: this tensor is on {tensor.device}, and Braid carries only CPU and CUDA tensors")
        if self.device is None:
            self.device = tensor.device
        elif self.device != tensor.device:
            raise UsageError(
                f"braid: the tensors of a call must be on one device, not {self.device} and {tensor.device}"
            )
        if tensor.layout is not torch.strided or tensor.is_quantized:
            raise UsageError(
                "braid: only all_reduce takes a sparse COO tensor, and nothing a quantized one: make it dense"
            )
        return tensor.data

    def source(self, tensor: Tensor) -> Tensor:
        """Return a buffer with the tensor's values: itself, if it can be."""
        tensor = self.usable(tensor)
        return tensor if _direct(tensor) else tensor.clone(memory_format=torch.contiguous_format)

    def target(self, tensor: Tensor, keep: bool = False) -> Tensor:
        """Return a buffer whose values will end up in the tensor. With `keep`, it begins with the tensor's."""
        tensor = self.usable(tensor)
        if _direct(tensor):
            return tensor
        buffer = self.source(tensor) if keep else tensor.new_empty(tensor.shape)
        self.steps.append(lambda: _write(tensor, buffer))
        return buffer

    def packed_source(self, tensors: list[Tensor]) -> Tensor:
        return torch.cat([self.usable(tensor).reshape(-1) for tensor in tensors])

    def packed_target(self, tensors: list[Tensor]) -> Tensor:
        parts = [self.usable(tensor) for tensor in tensors]
        buffer = parts[0].new_empty((len(parts), parts[0].numel()))

        def unpack() -> None:
            for rank, part in enumerate(parts):
                _write(part, buffer[rank].view(part.shape))

        self.steps.append(unpack)
        return buffer

    def reduction(self, op: Any, dtype: torch.dtype, dst: Tensor | None, code: str | None = None) -> int:
        """Return the library's op. It has no average of integers, so that is their sum, divided on arrival."""
        if dtype not in _COUNTS or _name(op) != "AVG":
            return reduction(op, dtype, code)
        size = self.size
        if dst is not None:
            self.steps.insert(0, lambda: dst.div_(size, rounding_mode="trunc"))  # before it is copied on
        return reduction(ReduceOp.SUM, dtype, code)

    def barrier(self) -> None:
        connection = self.connection
        self.calls.append(Call(lambda dst, src: connection.start("barrier"), None, None))

    def message(self, name: str, dst: Tensor | None, src: Tensor | None, *numbers: int | None) -> None:
        """Add a call that has one buffer, and does not cut it: a send or a receive."""
        self.calls.append(Call(self._one_buffer(name, numbers), dst, src))

    def broadcast(self, buffer: Tensor, root: int) -> None:
        dst, src = (None, buffer) if root == self.rank else (buffer, None)
        self.calls.append(Call(self._one_buffer("broadcast", (root,)), dst, src, buffer.numel()))

    def _one_buffer(self, name: str, numbers: tuple[int | None, ...]) -> Callable[[Any, Any], Request]:
        connection = self.connection

        def start(dst: Any, src: Any) -> Request:
            buffer = src if dst is None else dst
            scale, code = _travels_as(buffer.dtype)
            return connection.start(name, buffer.data_ptr(), scale * buffer.numel(), code, *numbers, buffers=buffer)

        return start

    def even(self, name: str, dst: Tensor | None, src: Tensor | None, *numbers: object, whole: bool = False) -> None:
        """Add a call whose parts are of one size, and whose last arguments are the numbers."""
        connection = self.connection
        rows = self.size if name == "alltoall" else 1  # in the shorter buffer

        def count(dst: Any, src: Any) -> int:
            shorter = src if dst is None or (src is not None and src.numel() < dst.numel()) else dst
            elements: int = shorter.numel()
            return elements // rows

        def start(dst: Any, src: Any) -> Request:
            scale, code = _travels_as((src if dst is None else dst).dtype)
            elements = scale * count(dst, src)
            return connection.start(name, _address(dst), _address(src), elements, code, *numbers, buffers=(dst, src))

        parts = 1 if name in ("allreduce_feedback", "reduce_feedback") else self.size
        self.calls.append(Call(start, dst, src, 0 if whole else count(dst, src), parts))

    def uneven(self, name: str, dst: Buffer, src: Buffer, dtype: torch.dtype, *numbers: int, longest: int = 0) -> None:
        """Add a call whose parts may differ in size. A list that only the root has is None elsewhere."""
        connection = self.connection
        scale, code = _travels_as(dtype)

        def describe(buffer: Buffer) -> tuple[Any, Any]:
            if isinstance(buffer, list):
                return table([(part.data_ptr(), scale * part.numel()) for part in buffer])
            return (None, None) if buffer is None else (buffer.data_ptr(), scale * buffer.numel())

        def start(dst: Buffer, src: Buffer) -> Request:
            return connection.start(name, *describe(dst), *describe(src), code, *numbers, buffers=(dst, src))

        self.calls.append(Call(start, dst, src, longest, self.size))


def reduction(op: Any, dtype: torch.dtype, code: str | None = None) -> int:
    """Return the library's op for a ReduceOp."""
    name = _name(op)
    if dtype in _TYPES:
        known = _OPS if dtype.is_floating_point else _INTEGER_OPS
    else:
        known = _BOOL_OPS if dtype == torch.bool else _COMPLEX_OPS if dtype.is_complex else {}
    if name not in known:
        why = ": it would have to round" if name == "AVG" and not dtype.is_floating_point else ""
        raise UsageError(f"braid: {name} is not defined on {dtype}{why}")
    return known[name] + code_bits(code)


def scaled(src: Tensor, op: Any) -> Tensor:
    """Return what a rank puts into a reduction: its values, which PREMUL_SUM multiplies first."""
    if _name(op) != "PREMUL_SUM":
        return src
    return (src * op.__getstate__()[1]).to(src.dtype).reshape(src.shape)


def _name(op: Any) -> str:
    """An enum's own `name` searches all members each time."""
    return _OP_NAMES[int(op.op if type(op) is ReduceOp else op)]


def _address(buffer: Tensor | None) -> int | None:
    return None if buffer is None else buffer.data_ptr()


def _direct(tensor: Tensor) -> bool:
    lazy = tensor.is_conj() or tensor.is_neg()
    return tensor.is_contiguous() and not lazy and (tensor.is_cuda or tensor.data_ptr() % tensor.element_size() == 0)


def _travels_as(dtype: torch.dtype) -> tuple[int, int]:
    """Return the library's type for a tensor's, after the number of those that an element is."""
    if dtype in _TYPES:
        return 1, _TYPES[dtype]
    if dtype.is_complex:
        return 2, _TYPES[dtype.to_real()]
    return dtype.itemsize, TYPES["uint8"]


def _write(tensor: Tensor, buffer: Tensor) -> None:
    """Copy a result to its tensor. An expanded one has one place for many elements, so those must be equal."""
    shared = [stride == 0 and length > 1 for length, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    if not any(shared):
        tensor.copy_(buffer)
        return
    first = tuple(slice(1) if expanded else slice(None) for expanded in shared)
    repeated = buffer[first].expand(tensor.shape).contiguous()
    if not torch.equal(repeated.view(-1).view(torch.uint8), buffer.view(-1).view(torch.uint8)):
        raise UsageError("braid: the result differs where this expanded tensor has one element: pass a clone of it")
    tensor[first].copy_(buffer[first])
