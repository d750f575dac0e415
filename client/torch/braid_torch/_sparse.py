"""The sum of sparse COO tensors: every rank gathers all entries, and adds them in the order of the ranks."""

import zlib
from typing import Any

import torch
from torch import Tensor

from ._connection import Connection, Request
from ._library import Op
from ._plan import Plan, reduction, scaled
from .errors import MismatchError, UsageError


class SparseSum:
    """One all_reduce of a CPU tensor. It takes two rounds, since ranks must first learn each other's lengths."""

    def __init__(self, connection: Connection, tensor: Tensor, op: Any) -> None:
        self._op = reduction(op, tensor.dtype)
        if self._op not in (Op.SUM, Op.AVG):
            raise UsageError("braid: sparse tensors can only be summed or averaged")
        self._connection, self._tensor = connection, tensor
        own = tensor.detach().coalesce()
        self._indices = own._indices().t()  # a row for each entry
        self._values = scaled(own._values(), op)

    def start(self, requests: list[Request]) -> None:
        """Wait for the first round, and start the second."""
        counts = self._gather_counts(requests)
        plan = Plan(self._connection)
        self._indices = _gather(plan, self._indices, counts)
        self._values = _gather(plan, self._values, counts)
        plan.start(requests)

    def _gather_counts(self, requests: list[Request]) -> list[int]:
        tensor, plan = self._tensor, Plan(self._connection)
        kind = zlib.crc32(repr((tuple(tensor.shape), tensor.sparse_dim(), tensor.dtype, self._op)).encode())
        own = torch.tensor([len(self._values), kind], device="cpu")
        headers = own.new_empty((plan.size, 2))
        plan.even("allgather", headers, own)
        plan.start(requests)
        requests[-1].wait()
        counts: list[int] = headers[:, 0].tolist()
        kinds: list[int] = headers[:, 1].tolist()
        usual = max(kinds, key=kinds.count)
        if odd := tuple(rank for rank, theirs in enumerate(kinds) if theirs != usual):
            words = f"the sparse tensors of ranks {list(odd)} have another shape, type or op than the rest"
            raise MismatchError(f"braid: unlike calls: {words}", odd)
        return counts

    def finish(self) -> None:
        """The tensor takes new indices and values, which must be of its own mode."""
        with torch.inference_mode(self._tensor.is_inference()), torch.no_grad():
            entries = self._indices.t(), self._values
            total = torch.sparse_coo_tensor(
                *entries, self._tensor.shape, device="cpu", check_invariants=False
            ).coalesce()
            if self._op == Op.AVG:
                total = total / self._connection.size
            self._tensor.copy_(total)


def _gather(plan: Plan, own: Tensor, counts: list[int]) -> Tensor:
    rows = own.new_empty((sum(counts), *own.shape[1:]))
    plan.uneven("allgatherv", list(rows.split(counts)), plan.source(own), own.dtype)
    return rows
