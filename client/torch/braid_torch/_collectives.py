"""Each of PyTorch's operations as a plan. A function takes its method's tensors, and returns those of its future."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from ._feedback import FeedbackHandle
from ._library import ANY, MAX_TAG
from ._plan import Plan, scaled
from .errors import UsageError

# A list of equal tensors up to this many bytes each is copied into one, to travel as a single operation.
_PACK_BYTES = 64 << 10


class Options:
    """What follows a method's tensors: one of PyTorch's structs, or in its short forms a root, an op and a timeout."""

    op: Any = ReduceOp.SUM
    root = 0
    waits = False
    timeout: timedelta | None = None
    device: torch.device | None = None  # of a barrier
    code: str | None = None
    feedback: FeedbackHandle | None = None

    def __init__(self, given: Sequence[Any] = ()) -> None:
        for value in given:
            if hasattr(value, "timeout"):
                self._read(value)
            elif isinstance(value, timedelta):
                self.timeout = value
            elif isinstance(value, int):
                self.root = value
            elif value is not None:
                self.op = value

    def _read(self, opts: Any) -> None:
        self.op = getattr(opts, "reduceOp", self.op)
        self.root = getattr(opts, "rootRank", 0)
        self.waits = not getattr(opts, "asyncOp", True)
        self.timeout = opts.timeout
        self.device = getattr(opts, "device", None)


# Reductions.


def allreduce(plan: Plan, options: Options, tensors: Any) -> list[Tensor]:
    return allreduce_coalesced(plan, options, [only(tensors)])


def allreduce_coalesced(plan: Plan, options: Options, tensors: list[Tensor]) -> list[Tensor]:
    for tensor in tensors:
        buffer = plan.target(tensor, keep=True)
        _reduce(plan, options, "allreduce", buffer, buffer)
    return tensors


def reduce(plan: Plan, options: Options, tensors: Any) -> list[Tensor]:
    tensor, mine = only(tensors), options.root == plan.rank
    src = plan.target(tensor, keep=True) if mine else plan.source(tensor)
    _reduce(plan, options, "reduce", src if mine else None, src, options.root)
    return [tensor]


def reduce_scatter(plan: Plan, options: Options, outputs: Any, inputs: Any) -> list[Tensor]:
    output = only(outputs)
    parts = _one_a_rank(plan, _row(inputs), output)
    _require_alike(output, parts[plan.rank], "the output")
    dst = plan.target(output)
    if _packable(parts):
        _reduce(plan, options, "reduce_scatter", dst, plan.packed_source(parts))
    else:
        op = plan.reduction(options.op, dst.dtype, dst)
        src = [scaled(plan.source(part), options.op) for part in parts]
        plan.uneven("reduce_scatterv", dst, src, dst.dtype, op, longest=_longest(parts))
    return [output]


def reduce_scatter_single(plan: Plan, options: Options, output: Tensor, whole: Tensor) -> list[Tensor]:
    return reduce_scatter_coalesced(plan, options, [output], [whole])


def reduce_scatter_coalesced(plan: Plan, options: Options, outputs: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
    for output, whole in zip(outputs, inputs, strict=True):
        _require_alike(whole, output, "the input", plan.size)
        _reduce(plan, options, "reduce_scatter", plan.target(output), plan.source(whole))
    return outputs


def _reduce(plan: Plan, options: Options, name: str, dst: Tensor | None, src: Tensor, *root: int) -> None:
    op = plan.reduction(options.op, src.dtype, dst, options.code)
    whole = options.feedback is not None  # which is for all of src
    plan.even(name + "_feedback", dst, scaled(src, options.op), op, *root, options.feedback or 0, whole=whole)


# Copies.


def broadcast(plan: Plan, options: Options, tensors: Any) -> list[Tensor]:
    tensor = only(tensors)
    plan.broadcast(plan.source(tensor) if options.root == plan.rank else plan.target(tensor), options.root)
    return [tensor]


def allgather(plan: Plan, options: Options, outputs: Any, inputs: Any) -> list[Tensor]:
    own = only(inputs)
    parts = _one_a_rank(plan, _row(outputs), own)
    _require_alike(parts[plan.rank], own, "this rank's output")
    if _packable(parts):
        plan.even("allgather", plan.packed_target(parts), plan.source(own))
    else:
        dst = [plan.target(part) for part in parts]
        plan.uneven("allgatherv", dst, plan.source(own), own.dtype, longest=_longest(parts))
    return parts


def allgather_coalesced(plan: Plan, options: Options, outputs: list[list[Tensor]], inputs: Any) -> list[Tensor]:
    if len(outputs) != plan.size or any(len(row) != len(inputs) for row in outputs):
        raise UsageError(f"braid: the output must be {plan.size} lists, one a rank, of {len(inputs)} tensors each")
    for *parts, own in zip(*outputs, inputs, strict=True):
        allgather(plan, options, parts, own)
    return [tensor for row in outputs for tensor in row]


def allgather_single(plan: Plan, options: Options, whole: Tensor, own: Tensor) -> list[Tensor]:
    return allgather_single_coalesced(plan, options, [whole], [own])


def allgather_single_coalesced(plan: Plan, options: Options, outputs: list[Tensor], inputs: Any) -> list[Tensor]:
    for whole, own in zip(outputs, inputs, strict=True):
        _require_alike(whole, own, "the output", plan.size)
        plan.even("allgather", plan.target(whole), plan.source(own))
    return outputs


def gather(plan: Plan, options: Options, outputs: Any, inputs: Any) -> list[Tensor]:
    own, parts, dst = only(inputs), [], None
    if options.root == plan.rank:
        parts = _one_a_rank(plan, _row(outputs), own)
        _require_alike(parts[plan.rank], own, "this rank's output")
        dst = [plan.target(part) for part in parts]
    plan.uneven("gatherv", dst, plan.source(own), own.dtype, options.root)
    return parts


def gather_single(plan: Plan, options: Options, whole: Tensor, own: Tensor) -> list[Tensor]:
    dst = None
    if options.root == plan.rank:
        _require_alike(whole, own, "the output", plan.size)
        dst = plan.target(whole)
    plan.even("gather", dst, plan.source(own), options.root)
    return [whole]


def scatter(plan: Plan, options: Options, outputs: Any, inputs: Any) -> list[Tensor]:
    own, src = only(outputs), None
    if options.root == plan.rank:
        parts = _one_a_rank(plan, _row(inputs), own)
        _require_alike(parts[plan.rank], own, "this rank's input")
        src = [plan.source(part) for part in parts]
    plan.uneven("scatterv", plan.target(own), src, own.dtype, options.root)
    return [own]


def alltoall(plan: Plan, options: Options, outputs: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
    own = _one_a_rank(plan, inputs)[plan.rank]
    _require_alike(_one_a_rank(plan, outputs, own)[plan.rank], own, "the output from this rank")
    plan.uneven("alltoallv", list(map(plan.target, outputs)), list(map(plan.source, inputs)), own.dtype)
    return outputs


def alltoall_single(
    plan: Plan, options: Options, output: Tensor, whole: Tensor, output_splits: list[int], input_splits: list[int]
) -> list[Tensor]:
    dst, src = plan.target(output), plan.source(whole)
    if output_splits or input_splits:
        alltoall(plan, options, _split(plan, dst, output_splits), _split(plan, src, input_splits))
    else:
        _require_alike(dst, src, "the output")
        _rows(plan, src, [])
        plan.even("alltoall", dst, src)
    return [output]


def barrier(plan: Plan, options: Options) -> list[Tensor]:
    plan.barrier()
    return []


# Messages.


def send(plan: Plan, options: Options, tensors: list[Tensor], to: int, tag: int = 0) -> list[Tensor]:
    plan.message("send_tagged", None, plan.source(only(tensors)), _rank(plan, to), _tag(tag))
    return tensors


def recv(plan: Plan, options: Options, tensors: list[Tensor], source: int, tag: int = 0) -> list[Tensor]:
    plan.message("recv_tagged", plan.target(only(tensors)), None, _rank(plan, source), _tag(tag), None)
    return tensors


def recv_anysource(plan: Plan, options: Options, tensors: list[Tensor], tag: int = 0) -> list[Tensor]:
    plan.message("recv_tagged", plan.target(only(tensors)), None, ANY, _tag(tag), None)
    return tensors


def _rank(plan: Plan, rank: int) -> int:
    """To the library, -1 would be any rank, and likewise any tag."""
    if not 0 <= rank < plan.size:
        raise UsageError(f"braid: there is no rank {rank} in a group of {plan.size}")
    return rank


def _tag(tag: int) -> int:
    if not 0 <= tag <= MAX_TAG:
        raise UsageError(f"braid: a tag is from 0 to {MAX_TAG}, not {tag}")
    return tag


# Shapes. The library sees only addresses, so it is here that a buffer which is too short must be caught.


def only(items: Any) -> Any:
    """PyTorch passes lists of one, from the time when a process had a tensor on each of its GPUs."""
    if isinstance(items, Tensor):
        return items
    if len(items) != 1:
        raise UsageError(f"braid: a rank takes part with one tensor or list, not {len(items)}")
    return items[0]


def _row(lists: Any) -> list[Tensor]:
    """The short form of a method has its list of tensors bare."""
    return list(lists if lists and isinstance(lists[0], Tensor) else only(lists))


def _one_a_rank(plan: Plan, tensors: list[Tensor], like: Tensor | None = None) -> list[Tensor]:
    if len(tensors) != plan.size:
        raise UsageError(f"braid: the list has {len(tensors)} tensors, and the group {plan.size} ranks")
    dtype = (tensors[0] if like is None else like).dtype
    for tensor in tensors:
        if tensor.dtype != dtype:
            raise UsageError(f"braid: the tensors of a call must have one type, not {dtype} and {tensor.dtype}")
    return tensors


def _require_alike(tensor: Tensor, like: Tensor, what: str, parts: int = 1) -> None:
    if tensor.dtype != like.dtype or tensor.numel() != parts * like.numel():
        raise UsageError(
            f"braid: {what} has {tensor.numel()} elements of {tensor.dtype}, "
            f"and must have {parts * like.numel()} of {like.dtype}"
        )


def _longest(parts: list[Tensor]) -> int:
    return max(int(part.numel()) for part in parts)


def _packable(parts: list[Tensor]) -> bool:
    """All ranks decide alike, since all have lists of the same sizes."""
    count = parts[0].numel()
    return all(part.numel() == count for part in parts) and count * parts[0].element_size() <= _PACK_BYTES


def _rows(plan: Plan, tensor: Tensor, rows: list[int]) -> list[int]:
    length = tensor.shape[0] if tensor.dim() else 1
    rows = list(rows) or [length // plan.size] * plan.size
    if sum(rows) != length or min(rows) < 0:
        raise UsageError(f"braid: a first dimension of {length} does not split into {rows}")
    return rows


def _split(plan: Plan, tensor: Tensor, rows: list[int]) -> list[Tensor]:
    return list(torch.atleast_1d(tensor).split(_rows(plan, tensor, rows)))
