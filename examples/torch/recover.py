"""Trains fashion.py's classifier through the loss of any rank, with no restart and no checkpoint:

    export MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 WORLD_SIZE=4
    for rank in 0 1 2 3; do RANK=$rank python examples/torch/recover.py --ticket-file run.ticket & done
    kill -9 %1                                                                         # three ranks go on
    BRAID_REPLACEMENT=1 python examples/torch/recover.py --ticket-file run.ticket      # and are four again

Not torchrun, which ends all its workers when one dies: docs/recovery.md lists the launchers that do not.
"""

import argparse
import time
from pathlib import Path

import torch
import torch.distributed as dist
from braid_torch import elastic
from fashion import checksum, classify, positive, read_split
from torch import nn


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ticket-file", type=Path, help="where replacements find the job; without it, by BRAID_JOB")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--steps", type=positive, default=10_000)
    parser.add_argument("--batch", type=positive, default=512, help="images in a step, over all ranks")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--every", type=positive, default=500, metavar="N", help="show the loss every N steps")
    return parser.parse_args()


def main() -> None:
    # All that is slow comes before the join: once a replacement is admitted, the job waits for it.
    arguments = parse_arguments()
    (images, labels), test = read_split(arguments.data, "train"), read_split(arguments.data, "t10k")
    torch.manual_seed(arguments.seed)
    module = nn.Sequential(nn.Linear(images.shape[1], 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 10))
    optimiser = torch.optim.SGD(module.parameters(), lr=0.1, momentum=0.9)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, arguments.steps)

    elastic.init_process_group(arguments.ticket_file)
    training = elastic.Training(module, optimiser, schedule)

    def backward(model: nn.Module) -> float:
        """The step's number chooses its images, and whichever ranks there are share them."""
        draw = torch.Generator().manual_seed(arguments.seed * arguments.steps + training.steps)
        batch = torch.randint(len(images), (arguments.batch,), generator=draw)
        own = batch[dist.get_rank() :: dist.get_world_size()]
        loss = nn.functional.cross_entropy(classify(model, images[own]), labels[own])
        (loss * len(own) * dist.get_world_size() / len(batch)).backward()  # the shares need not be equal
        return float(loss.detach())

    size, latest = 0, time.monotonic()
    for loss in training.run(backward, arguments.steps):
        now = time.monotonic()
        if dist.get_rank() == 0 and (size != dist.get_world_size() or training.steps % arguments.every == 0):
            words = f"{dist.get_world_size()} ranks, loss {loss:.3f}, {now - latest:.3f} s after the step before"
            print(f"step {training.steps}: {words}", flush=True)
        size, latest = dist.get_world_size(), now

    checksums = [""] * dist.get_world_size()
    dist.all_gather_object(checksums, checksum(module))
    if dist.get_rank() == 0:
        right = classify(module.eval(), test[0]).argmax(1) == test[1]
        print(f"test accuracy {100 * right.float().mean():.2f}%")
        print("\n".join(f"rank {rank} weights {value}" for rank, value in enumerate(checksums)))
    dist.destroy_process_group()
    if len(set(checksums)) > 1:
        raise SystemExit("the ranks ended with different weights")


if __name__ == "__main__":
    main()
