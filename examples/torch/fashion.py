"""Trains a classifier on Fashion-MNIST with DistributedDataParallel, over Braid or Gloo:

    torchrun --standalone --nproc-per-node 4 examples/torch/fashion.py

All that it has of Braid is one import and one word, and with --compress one call more.
"""

import argparse
import gzip
import hashlib
import math
import struct
import time
import zlib
from pathlib import Path

import braid_torch.compress
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, TensorDataset

Split = tuple[Tensor, Tensor]  # images and labels


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backend", choices=["braid", "gloo"], default="braid")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=positive, default=3)
    parser.add_argument("--batch", type=positive, default=128, help="images in a step, on each rank")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--compress", choices=["none", "bf16", "int8", "int4"], default="none", help="of the gradients")
    parser.add_argument("--every", type=positive, metavar="N", help="show the held-out loss every N steps too")
    return parser.parse_args()


def read_idx(path: Path, dimensions: int) -> Tensor:
    """Read a file of unsigned bytes in the IDX format, which may have been unpacked or not."""
    packed = path.with_name(path.name + ".gz")
    try:
        data = gzip.decompress(packed.read_bytes()) if packed.exists() else path.read_bytes()
        magic, *shape = struct.unpack_from(f">{1 + dimensions}I", data)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise SystemExit(f"{packed}: {error}; install Debian's dataset-fashion-mnist, or give --data") from None
    body = bytearray(data[4 * (1 + dimensions) :])
    if magic != 0x800 + dimensions or not body or len(body) != math.prod(shape):
        raise SystemExit(f"{path} is not a whole IDX file of bytes in {dimensions} dimensions")
    return torch.frombuffer(body, dtype=torch.uint8).view(shape)


def read_split(directory: Path, name: str) -> Split:
    images = read_idx(directory / f"{name}-images-idx3-ubyte", 3)
    return images.flatten(1), read_idx(directory / f"{name}-labels-idx1-ubyte", 1).long()


def classify(model: nn.Module, images: Tensor) -> Tensor:
    logits: Tensor = model(images / 255 - 0.3)
    return logits


def show_held_out(model: nn.Module, images: Tensor, labels: Tensor, step: int, seconds: float) -> None:
    if dist.get_rank() == 0:
        loss = nn.functional.cross_entropy(classify(model, images).detach(), labels)
        print(f"step {step}: held-out loss {loss:.4f} after {seconds:.1f} s", flush=True)


def train(model: DistributedDataParallel, data: TensorDataset, test: Split, arguments: argparse.Namespace) -> int:
    """Return the number of steps. The time that is shown leaves out that of showing it."""
    share = DistributedSampler(data, seed=arguments.seed)
    loader = DataLoader(data, sampler=BatchSampler(share, arguments.batch, False), batch_size=None, num_workers=1)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    steps: int = arguments.epochs * len(loader)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    start = time.monotonic()
    for epoch in range(arguments.epochs):
        share.set_epoch(epoch)
        began = time.monotonic()
        for step, (batch, truth) in enumerate(loader, epoch * len(loader) + 1):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(classify(model, batch), truth)
            loss.backward()
            optimiser.step()
            schedule.step()
            if step == steps or step % (arguments.every or steps) == 0:
                seconds = time.monotonic() - start
                show_held_out(model.module, *test, step, seconds)
                start = time.monotonic() - seconds
        if dist.get_rank() == 0:
            print(f"epoch {epoch + 1}: last loss {loss.item():.3f}, {time.monotonic() - began:.1f} s", flush=True)
    return steps


def coded_share(state: braid_torch.compress.FeedbackState, model: nn.Module, steps: int) -> float:
    given: int = steps * sum(p.nbytes for p in model.parameters())
    return state.group.counter("coded_" + state.code) / given


def checksum(model: nn.Module) -> str:
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    return hashlib.sha256(bytes(weights.view(torch.uint8).tolist())).hexdigest()[:16]


def main() -> None:
    arguments = parse_arguments()
    training, (images, labels) = read_split(arguments.data, "train"), read_split(arguments.data, "t10k")
    dist.init_process_group(arguments.backend)
    torch.manual_seed(arguments.seed)
    model = nn.Sequential(nn.Linear(images.shape[1], 256), nn.ReLU(), nn.Linear(256, 10))
    parallel = DistributedDataParallel(model)
    state = None if arguments.compress == "none" else braid_torch.compress.attach(parallel, arguments.compress)
    steps = train(parallel, TensorDataset(*training), (images, labels), arguments)

    checksums = [""] * dist.get_world_size()
    dist.all_gather_object(checksums, checksum(model))
    if dist.get_rank() == 0:
        if state:
            print(f"{state.code} carried {coded_share(state, model, steps):.1%} of the gradients' bytes")
        right = classify(model, images).argmax(1) == labels
        print(f"test accuracy {100 * right.float().mean():.2f}%")
        print("\n".join(f"rank {rank} weights {value}" for rank, value in enumerate(checksums)))
    dist.destroy_process_group()
    if len(set(checksums)) > 1:
        raise SystemExit("the ranks ended with different weights")


if __name__ == "__main__":
    main()
