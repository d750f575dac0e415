"""One rank of check.py: trainer.py DIRECTORY RANK RANKS DEVICE BACKEND HOOK STEPS.

It saves its weights before and after, and the time of each step, as DIRECTORY/RANK.pt.
"""

import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

WIDTH, LAYERS, BATCH = 1024, 4, 32  # 16 MiB of gradients


def build_model() -> torch.nn.Module:
    """Make a smooth model, in which a rounding error stays small."""
    torch.manual_seed(0)
    layers = [(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()) for _ in range(LAYERS)]
    return torch.nn.Sequential(*(module for layer in layers for module in layer))


def weights_of(model: torch.nn.Module) -> torch.Tensor:
    """Copy all parameters to one tensor on the CPU, once the device has finished with them."""
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()]).cpu()


def main() -> None:
    """Train on data that no other rank has, so that a missed or doubled gradient shows."""
    directory, rank, ranks, device, backend, hook, steps = sys.argv[1:]
    if backend == "braid" or hook == "braid":
        import braid_torch.hook  # the other runs are of a trainer that knows nothing of Braid
    dist.init_process_group(
        backend, f"file://{directory}/store", timedelta(minutes=2), world_size=int(ranks), rank=int(rank)
    )
    model = DistributedDataParallel(build_model().to(device))
    if hook == "braid":
        braid_torch.hook.attach(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    data = torch.Generator().manual_seed(1 + int(rank))
    before, times = weights_of(model), []
    for _ in range(int(steps)):
        inputs = torch.randn(BATCH, WIDTH, generator=data).to(device)
        began = time.monotonic()
        optimizer.zero_grad()
        (model(inputs) - inputs.tanh()).square().sum(1).mean().backward()
        optimizer.step()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.monotonic() - began)
    torch.save({"before": before, "after": weights_of(model), "times": times}, f"{directory}/{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
