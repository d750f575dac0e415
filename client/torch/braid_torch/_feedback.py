"""The library's error feedback, with Python's lifetime. It knows no kind of array."""

import ctypes
import weakref

from ._library import check, load
from .errors import UsageError


class FeedbackHandle:
    """A braid_feedback for so many elements. A call that has it may outlive this object."""

    def __init__(self, size: int) -> None:
        if not 0 <= size < 2**63:
            raise UsageError(f"braid: {size} is not a number of elements")
        handle = ctypes.c_uint64()
        check(load().braid_feedback_create(size, handle))
        self.size, self.handle = size, handle.value
        self._as_parameter_ = self.handle  # so that whatever holds a call's arguments holds this
        weakref.finalize(self, load().braid_feedback_destroy, self.handle)

    def __reduce__(self) -> str:
        raise TypeError("braid: a feedback cannot be copied or pickled: save its values, and load them")

    def save_to(self, address: int, count: int) -> None:
        check(load().braid_feedback_save(self.handle, address, count))

    def load_from(self, address: int, count: int) -> None:
        check(load().braid_feedback_load(self.handle, address, count))
