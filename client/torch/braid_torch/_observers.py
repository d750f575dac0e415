"""What watches PyTorch's own backends through its dispatcher, which a group in Python bypasses."""

import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

_Function = TypeVar("_Function", bound=Callable[..., Any])


def untraced(function: _Function) -> _Function:
    """Keep torch.compile out of a function and all that it calls.

    torch.compiler.disable would do, but imports the whole compiler, and adds to the time of every call.
    """
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


def profile(title: str, inputs: Sequence[Tensor]) -> Callable[[], None]:
    """Begin an event of torch.profiler, and return what ends it."""
    record = torch.autograd._record_function_with_args_enter(f"braid:{title}", *inputs)
    ended: torch.futures.Future[None] = torch.futures.Future()
    torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(record, ended)

    def end() -> None:
        # The profiler takes an event that ends on its own thread for the parent of all that ran there meanwhile.
        elsewhere = threading.Thread(target=ended.set_result, args=(None,), name="braid-profile")
        elsewhere.start()
        elsewhere.join()

    return end


class _Counted:
    """Passes for one of the dispatcher's c10d operators, and does nothing."""

    def __init__(self, name: str) -> None:
        self._overloadpacket = getattr(torch.ops.c10d, name)

    def __call__(self, *_: object) -> None:
        pass

    def __str__(self) -> str:
        return str(self._overloadpacket.default)


def count(operator: str, inputs: Sequence[Tensor]) -> None:
    """Show a call to each CommDebugMode that is active on this thread."""
    debug = sys.modules.get("torch.distributed.tensor.debug")
    for mode in _get_current_dispatch_mode_stack():
        if debug and isinstance(mode, debug.CommDebugMode):
            mode.__torch_dispatch__(_Counted(operator), (), tuple(inputs))
