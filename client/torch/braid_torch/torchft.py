"""A process group for torchft, which makes a new group of its replicas for each quorum.

manager = torchft.Manager(pg=braid_torch.torchft.ProcessGroupBraid(), ...)
"""

import torch.distributed as dist
from torchft.process_group import ProcessGroupWrapper

from . import backend


class ProcessGroupBraid(ProcessGroupWrapper):
    """Takes the place of torchft's ProcessGroupGloo. Its `timeout` is how long a late replica is waited for."""

    def _create_pg(self, store: dist.Store, rank: int, world_size: int) -> dist.ProcessGroup:
        return backend.ProcessGroupBraid(store, rank, world_size, self._timeout)

    def getBackendName(self) -> str:
        return "torchft-braid"

    def shutdown(self) -> None:
        """Leave the group: torchft only forgets it, and its peers would wait for this rank."""
        if self._pg is not None:
            self._pg.shutdown()
        super().shutdown()
