"""A stand-in for a CUDA device, which does everything as late as CUDA's rules allow.

A stream runs nothing until someone waits for it, and fresh memory holds junk. So code that lacks a wait always gets
wrong values here, where on a GPU it would only now and then.
"""

import collections
import contextlib
import threading
import weakref
from unittest import mock

import torch
from braid_torch import _staging
from torch.utils._pytree import tree_map, tree_map_only

DEVICE = torch.device("cuda", 0)
_running = threading.RLock()
_thread = threading.local()
_pinned = weakref.WeakValueDictionary()
streams = []
log = []  # "download" and "upload" as they are done; tests may add to it
most_pinned = [0]  # bytes


class Stream:
    def __init__(self, priority=0):
        self.queue, self.done = collections.deque(), 0
        streams.append(self)

    def add(self, job):
        with _running:
            self.queue.append(job)

    def run_to(self, position):
        with _running, torch.inference_mode():
            while self.done < position:
                self.queue.popleft()()
                self.done += 1

    def wait_stream(self, other):
        event = Event()
        event.record(other)
        self.add(event.synchronize)

    def synchronize(self):
        event = Event()
        event.record(self)
        event.synchronize()


class Event:
    def __init__(self, blocking=False):
        self._stream = None

    def record(self, stream):
        with _running:
            self._stream, self._position = stream, stream.done + len(stream.queue)

    def synchronize(self):
        if self._stream:
            self._stream.run_to(self._position)


_default = Stream()


def current_stream(device=None):
    return getattr(_thread, "stream", _default)


@contextlib.contextmanager
def stream(chosen):
    before, _thread.stream = current_stream(), chosen
    try:
        yield
    finally:
        _thread.stream = before


def _junk(tensor):
    tensor.untyped_storage().fill_(0x55 if tensor.dtype != torch.bool else 1)
    return tensor


def _pin(like):
    tensor = _junk(torch.empty(like.shape, dtype=like.dtype))
    _pinned[id(tensor)] = tensor
    most_pinned[0] = max(most_pinned[0], sum(held.nbytes for held in _pinned.values()))
    return tensor


class LateTensor(torch.Tensor):
    """Its memory is reached only through streams."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cpu, is_cuda, device = False, True, DEVICE

    def __new__(cls, memory):
        with torch.inference_mode(False):
            tensor = cls._make_wrapper_subclass(cls, memory.shape, memory.stride(), dtype=memory.dtype)
        tensor.memory = memory
        return tensor

    def data_ptr(self):
        raise AssertionError("the host cannot use an address on the device")

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if (parts := op.decompose(*args, **kwargs)) is not NotImplemented:
            return parts
        plain = tree_map_only(cls, lambda tensor: tensor.memory, args)
        if op.is_view or op is torch.ops.aten._unsafe_view.default:
            return tree_map(cls, op(*plain, **kwargs))
        if op is torch.ops.aten.equal.default:
            current_stream().synchronize()
            return op(*plain)
        if op is torch.ops.aten.copy_.default and not (isinstance(args[0], cls) and isinstance(args[1], cls)):
            _transfer(*plain[:2], upwards=isinstance(args[0], cls), non_blocking=any(args[2:]))
            return args[0]
        if op._schema.is_mutable:
            current_stream().add(lambda: op(*plain, **kwargs))
            return args[0]
        result = _junk(op(*plain, **kwargs))
        if "empty" not in op.name():
            current_stream().add(lambda: result.copy_(op(*plain, **kwargs)))
        return cls(result)


def _transfer(to, values, upwards, non_blocking):
    assert non_blocking and id(values if upwards else to) in _pinned, "this copy would not overlap anything"
    current_stream().add(lambda: (to.copy_(values), log.append("upload" if upwards else "download")))


def put(tensor):
    """Return a tensor on the device, which the current stream has yet to fill."""
    memory, values = _junk(torch.empty_like(tensor)), tensor.clone()
    current_stream().add(lambda: memory.copy_(values))
    return LateTensor(memory)


def get(tensor):
    """Return what the next kernel of the current stream would read."""
    current_stream().synchronize()
    return tensor.memory.clone()


def _make_future(future, *, devices=None, plain=torch.futures.Future.__init__):
    """PyTorch without CUDA refuses a future with devices."""
    plain(future)
    log.append(("future", devices))


@contextlib.contextmanager
def installed(piece_bytes):
    cuda = {"Stream": Stream, "Event": Event, "current_stream": current_stream, "stream": stream}
    with (
        mock.patch.multiple(torch.cuda, device=contextlib.nullcontext, get_device_capability=lambda _: (9, 0), **cuda),
        mock.patch.object(torch.futures.Future, "__init__", _make_future),
        mock.patch.multiple(_staging, pinned=_pin, PIECE_BYTES=piece_bytes, _LEAST_PART_BYTES=16),
    ):
        yield
