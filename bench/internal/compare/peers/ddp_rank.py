"""A turn of `braid-bench compare --collective ddp`, on the backend that BACKEND names, or else Gloo.

../turn.go describes the arguments and files. An operation is a whole training step of a perceptron with COUNT
weights, on a batch so small that the step is mostly communication. HOOK, if set, compresses the gradients.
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
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

LAYERS, EXAMPLES = 4, 8
SETTLING = 2  # untimed steps, in which DDP rearranges its buckets and PowerSGD does not compress yet

# For each hook, the most squared error over squared norm of what a round changes in the weights. PowerSGD keeps little
# of one step's gradient, and makes up for that later.
TOLERANCES = {"bf16": 1e-4, "int8": 2e-3, "int4": 0.2, "gloo-bf16": 1e-3, "gloo-powersgd": 10.0}


def bf16_on_cpus(group: dist.ProcessGroup, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """DDP refuses PyTorch's own hook without NCCL, but goes only by its name."""
    return default_hooks.bf16_compress_hook(group, bucket)


def distribute(module: nn.Module, hook: str) -> DistributedDataParallel:
    # PowerSGD starts collectives from callbacks, which with several buckets come in another order on each rank.
    model = DistributedDataParallel(module, bucket_cap_mb=1 << 13 if hook == "gloo-powersgd" else None)
    if hook == "gloo-bf16":
        model.register_comm_hook(dist.group.WORLD, bf16_on_cpus)
    elif hook == "gloo-powersgd":
        state = powerSGD_hook.PowerSGDState(None, matrix_approximation_rank=4, start_powerSGD_iter=SETTLING)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    elif hook:
        importlib.import_module("braid_torch.compress").attach(model, hook)
    return model


def coded_and_waived() -> torch.Tensor:
    """Count the bytes that Braid has been given with a code."""
    counter = getattr(dist.group.WORLD, "counter", lambda _: 0)
    return torch.tensor([sum(counter("coded_" + code) for code in ("bf16", "int8", "int4")), counter("waived")])


def examples(width: int, step: int, rank: int) -> torch.Tensor:
    return torch.randn(EXAMPLES, width, generator=torch.Generator().manual_seed(step << 16 | rank))


def learn(model: nn.Module, batch: torch.Tensor) -> None:
    """Take one step towards reproducing the batch."""
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    optimiser.zero_grad()
    (model(batch) - batch).square().sum(1).mean().backward()
    optimiser.step()


def weights(model: nn.Module) -> torch.Tensor:
    return nn.utils.parameters_to_vector(model.parameters()).detach()


def judge(hook: str, before: torch.Tensor, own: torch.Tensor, want: torch.Tensor) -> tuple[int, float, float]:
    """Count the weights that are too far from those wanted. With a hook, also return the squared error and norm."""
    if not hook:
        return int((~own.isclose(want, rtol=0, atol=1e-5)).sum()), 0, 0
    off, norm = (float((want - other).double().square().sum()) for other in (own, before))
    return (0, off, norm) if off <= TOLERANCES[hook] * norm else (own.numel(), 0, 0)


def count_unlike(own: torch.Tensor) -> int:
    """Count the ranks whose weights differ from this one's."""
    checksums = torch.zeros(dist.get_world_size(), dtype=torch.int64)
    checksums[dist.get_rank()] = own.view(torch.int32).sum()
    dist.all_reduce(checksums)
    return int((checksums != checksums[dist.get_rank()]).sum())


def main() -> None:
    """Take the turn and write this rank's report."""
    directory = Path(sys.argv[1])
    rank, ranks, backend = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), os.environ.get("BACKEND", "gloo")
    if backend == "braid":
        importlib.import_module("braid_torch")
    dist.init_process_group(backend, init_method=f"file://{directory}/store", rank=rank, world_size=ranks)

    hook = os.environ.get("HOOK", "")
    report: list[str] = []
    for shape in sys.argv[4:]:
        count, steps, rounds = map(int, shape.split(":"))
        width = max(math.isqrt(count // LAYERS), 1)
        torch.manual_seed(1)
        reference = nn.Sequential(*(m for _ in range(LAYERS) for m in (nn.Linear(width, width, bias=False), nn.Tanh())))
        model = distribute(copy.deepcopy(reference), hook)
        for step in range(SETTLING):
            learn(model, examples(width, rounds * steps + step, rank))
        for first in range(0, rounds * steps, steps):
            batches = [[examples(width, step, r) for r in range(ranks)] for step in range(first, first + steps)]
            reference.load_state_dict(model.module.state_dict())
            before, counted = weights(reference), coded_and_waived()
            dist.barrier()
            cpu, start = time.process_time_ns(), time.monotonic_ns()
            for batch in batches:
                learn(model, batch[rank])
            elapsed, cpu = time.monotonic_ns() - start, time.process_time_ns() - cpu
            dist.barrier()
            for batch in batches:
                learn(reference, torch.cat(batch))
            coded, waived = (coded_and_waived() - counted).tolist()
            wrong, off, norm = judge(hook, before, weights(model), weights(reference))
            wrong += count_unlike(weights(model))
            report.append(f"{elapsed} {wrong} 0 0 {cpu} {off} {norm} {coded} {coded + waived}\n")

    (directory / f"report-{rank}").write_text("".join(report))
    dist.barrier()  # a rank that left early would break the others' connections
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
