"""Carries a call's CUDA tensors through pinned memory, in pieces, so that the copies overlap the network.

Two rules give the order. The side stream first waits for all that the caller's stream had been given at the call.
And `finish` returns only when the side stream has done its last copy, so whatever any stream is given after that sees
the result. The stage holds its tensors until then, which is why the allocator needs no `record_stream`.
"""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ._connection import Request
from ._plan import Buffer, Call, Step

PIECE_BYTES = 4 << 20
_LEAST_PART_BYTES = 64 << 10  # of each rank's part of a piece, in a large group
_IN_FLIGHT = 2  # pieces on the network while the next is copied


class _Flight(NamedTuple):
    request: Request
    on_device: Buffer
    on_host: Buffer


class Stage:
    """The copies of one operation. Make it on the caller's thread; `start` and then `finish` may run on any."""

    def __init__(self, device: torch.device, calls: Sequence[Call]) -> None:
        self._device, self._calls = device, calls
        self._flights: collections.deque[_Flight] = collections.deque()
        self._used = False  # the side stream has been given work on the tensors
        with torch.cuda.device(device):
            self._stream = torch.cuda.Stream(priority=-1)
            self._stream.wait_stream(torch.cuda.current_stream())

    def start(self, requests: list[Request]) -> None:
        """Start every piece. The last few are still in flight when this returns."""
        with self._on_stream():
            for call in self._calls:
                for dst, src in _pieces(call):
                    self._start_piece(call, dst, src, requests)
                    if len(self._flights) > _IN_FLIGHT:
                        self._upload_oldest()

    def finish(self, steps: Sequence[Step]) -> None:
        """Once all requests have succeeded, bring the rest to the device, and take the steps there."""
        self._used = True
        try:
            with self._on_stream():
                while self._flights:
                    self._upload_oldest()
                for step in steps:
                    step()
        finally:
            self.release()

    def release(self) -> None:
        """Return when the device has done with the tensors. After a failure, this takes the place of `finish`."""
        if self._used:
            with self._on_stream():
                self._await_copies()
        self._calls = ()
        self._flights.clear()

    @contextlib.contextmanager
    def _on_stream(self) -> Iterator[None]:
        # Without the first, leaving the second would select this thread's own device, and make a context on it.
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream), torch.inference_mode():
            yield

    def _start_piece(self, call: Call, dst: Buffer, src: Buffer, requests: list[Request]) -> None:
        host_src = _pinned_like(src)
        host_dst = host_src if dst is src else _pinned_like(dst)
        if src is not None:
            self._used = True
            _copy(host_src, src)
            self._await_copies()
        requests.append(call.start(host_dst, host_src))
        self._flights.append(_Flight(requests[-1], dst, host_dst))

    def _upload_oldest(self) -> None:
        """PyTorch does not hand a pinned block out again before the copies from it have ended."""
        flight = self._flights.popleft()
        flight.request.wait()
        self._used = True
        _copy(flight.on_device, flight.on_host)

    def _await_copies(self) -> None:
        copied = torch.cuda.Event(blocking=True)  # which sleeps, where a stream's own wait would spin
        copied.record(self._stream)
        copied.synchronize()


def _pieces(call: Call) -> Iterator[tuple[Buffer, Buffer]]:
    """Cut dst and src into the same ranges of every part. All ranks cut alike."""
    if call.longest == 0:
        yield call.dst, call.src
        return
    size = (_tensors(call.src) or _tensors(call.dst))[0].element_size()
    step = max(PIECE_BYTES // call.parts, _LEAST_PART_BYTES) // size
    for first in range(0, call.longest, step):
        columns = slice(first, first + step)
        src = _cut(call.src, columns, call.longest)
        yield src if call.dst is call.src else _cut(call.dst, columns, call.longest), src


def _cut(buffer: Buffer, columns: slice, longest: int) -> Buffer:
    if buffer is None:
        return None
    if isinstance(buffer, list):
        return [part.view(-1)[columns] for part in buffer]
    if buffer.numel() > longest:  # so it has a part for each rank
        return buffer.view(-1, longest)[:, columns]
    return buffer.view(-1)[columns]


def _tensors(buffer: Buffer) -> list[Tensor]:
    if buffer is None:
        return []
    return buffer if isinstance(buffer, list) else [buffer]


def _copy(to: Buffer, values: Buffer) -> None:
    for target, source in zip(_tensors(to), _tensors(values), strict=True):
        target.copy_(source, non_blocking=True)


def _pinned_like(buffer: Buffer) -> Buffer:
    if isinstance(buffer, list):
        return [pinned(part) for part in buffer]
    return None if buffer is None else pinned(buffer)


def pinned(like: Tensor) -> Tensor:
    return torch.empty(like.shape, dtype=like.dtype, device="cpu", pin_memory=True)
