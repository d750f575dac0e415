"""Groups that give some devices to another backend, as "cpu:braid,cuda:nccl" does, and what PyTorch asks of a backend.

PyTorch lets a group that is written in Python take the place of its own, and stops making backends there. So Braid's
group keeps the one that it has displaced, has PyTorch make the backends that are missing, and passes calls on to it.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

NAME = "braid"
DEVICES = ("cpu", "cuda")


def others(making: Mapping[str, Any]) -> dist.ProcessGroup | None:
    """Return a group for the devices that are not Braid's, given the variables of PyTorch's maker of groups."""
    backends = {device: name for device, name in making["backend_config"].device_backend_map.items() if name != NAME}
    if not backends:
        return None
    group = making["pg"]
    made = {device.type for device in group._device_types}
    for device, name in backends.items():
        if device not in made:
            group._register_backend(torch.device(device), _type_of(name), _make(making, device, name))
        group._set_default_backend(_type_of(name))
    group._set_group_name(making["group_name"])
    group._set_group_desc(making["group_desc"])
    return group


def _type_of(backend: str) -> Any:
    return dist.Backend.backend_type_map.get(backend, dist.ProcessGroup.BackendType.CUSTOM)


def _make(making: Mapping[str, Any], device: str, backend: str) -> Any:
    """Make a backend as PyTorch would have. It gets no device_id, since PyTorch will yet connect it by that."""
    same = ("group_size", "group_rank", "global_ranks_in_group", "store", "group_name", "backend_options", "timeout")
    group, _ = c10d._new_process_group_helper(backend=f"{device}:{backend}", **{name: making[name] for name in same})
    world = c10d._world  # from which it must go again, to free the name for Braid's group
    for by_group in (world.pg_map, world.pg_names, world.pg_backend_config, world.pg_to_tag):
        del by_group[group]
    for tagged in world.tags_to_pg.values():
        tagged[:] = [other for other in tagged if other is not group]
    c10d._unregister_process_group(making["group_name"])
    return group._get_backend(torch.device(device))


def adopt(group: dist.ProcessGroup, other: dist.ProcessGroup) -> None:
    """Let C++ find the other group's backends in this one."""
    for device in other._device_types:
        backend = other._get_backend(device)
        group._register_backend(device, _type_of(backend.name()), backend)


class BackendView:
    """Answers for a group where PyTorch asks for its backend on a device."""

    supports_coalescing = supports_time_estimate = supports_shrinking = False
    options = None

    def __init__(self, group: dist.ProcessGroup, device: torch.device) -> None:
        self._group = group
        # split_group asks about a kind of device. About a numbered one PyTorch asks only to let NCCL split from it.
        self.supports_splitting = device.index is None and hasattr(dist.ProcessGroup, "split_group")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._group, name)

    if not hasattr(dist, "set_timeout"):
        # Until there was that function, _set_pg_timeout passed over every backend but Gloo and NCCL.
        __class__ = property(lambda _: getattr(dist, "ProcessGroupGloo", BackendView))
