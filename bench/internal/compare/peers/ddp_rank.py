"""A turn of `braid-bench compare --collective ddp`, on the backend that BACKEND names, or else Gloo.

../turn.go describes the arguments and files. An operation is a whole training step of a perceptron with COUNT
weights, on a batch so small that the step is mostly communication.
"""

import copy
import importlib
import math
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

LAYERS, EXAMPLES = 4, 8


def examples(width: int, step: int, rank: int) -> torch.Tensor:
    return torch.randn(EXAMPLES, width, generator=torch.Generator().manual_seed(step << 16 | rank))


def learn(model: nn.Module, batch: torch.Tensor) -> None:
    """Take one step towards reproducing the batch."""
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    optimiser.zero_grad()
    (model(batch) - batch).square().sum(1).mean().backward()
    optimiser.step()


def count_wrong(model: nn.Module, reference: nn.Module) -> int:
    """Count the weights that are not the reference's within rounding, and the ranks that differ from this one."""
    own, want = (nn.utils.parameters_to_vector(m.parameters()).detach() for m in (model, reference))
    checksums = torch.zeros(dist.get_world_size(), dtype=torch.int64)
    checksums[dist.get_rank()] = own.view(torch.int32).sum()
    dist.all_reduce(checksums)
    return int((~own.isclose(want, rtol=0, atol=1e-5)).sum() + (checksums != checksums[dist.get_rank()]).sum())


def main() -> None:
    """Take the turn and write this rank's report."""
    directory = Path(sys.argv[1])
    rank, ranks, backend = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), os.environ.get("BACKEND", "gloo")
    if backend == "braid":
        importlib.import_module("braid_torch")
    dist.init_process_group(backend, init_method=f"file://{directory}/store", rank=rank, world_size=ranks)

    report: list[str] = []
    for shape in sys.argv[4:]:
        count, steps, rounds = map(int, shape.split(":"))
        width = max(math.isqrt(count // LAYERS), 1)
        torch.manual_seed(1)
        reference = nn.Sequential(*(m for _ in range(LAYERS) for m in (nn.Linear(width, width, bias=False), nn.Tanh())))
        model = DistributedDataParallel(copy.deepcopy(reference))
        for first in range(0, rounds * steps, steps):
            batches = [[examples(width, step, r) for r in range(ranks)] for step in range(first, first + steps)]
            dist.barrier()
            cpu, start = time.process_time_ns(), time.monotonic_ns()
            for batch in batches:
                learn(model, batch[rank])
            elapsed, cpu = time.monotonic_ns() - start, time.process_time_ns() - cpu
            dist.barrier()
            for batch in batches:
                learn(reference, torch.cat(batch))
            report.append(f"{elapsed} {count_wrong(model, reference)} 0 0 {cpu}\n")

    (directory / f"report-{rank}").write_text("".join(report))
    dist.barrier()  # a rank that left early would break the others' connections
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
