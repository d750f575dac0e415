"""Braid for PyTorch and NumPy. Importing this package registers the backend:

    import braid_torch
    torch.distributed.init_process_group("braid")

`braid_torch.hook` is for DDP models that keep another backend, and `braid_torch.compress` compresses their gradients.
`braid_torch.arrays` needs only NumPy.
"""

import importlib.util

from .errors import AbortError, BraidError, ClosedError, LateRankError, MismatchError, RankLostError, UsageError

__all__ = ["AbortError", "BraidError", "ClosedError", "LateRankError", "MismatchError", "RankLostError", "UsageError"]

if importlib.util.find_spec("torch"):
    from . import backend

    backend.register()
