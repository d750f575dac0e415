"""Gloo's side of a turn of `braid-bench compare`, and with --pytorch Braid's too: BACKEND says which.

../turn.go describes the arguments and files. RANK and WORLD_SIZE say who this is.
"""

# PyTorch need not be installed where this file is checked.
# mypy: disable-error-code=import-not-found

import importlib
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def read_tile(path: Path) -> torch.Tensor:
    """Read one period of a pattern."""
    return torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.float32)


def spread(tile: torch.Tensor, length: int, shift: int) -> torch.Tensor:
    """Repeat a pattern over a length, starting shift elements in."""
    return tile.roll(-(shift % len(tile))).repeat(length // len(tile) + 1)[:length]


def time_batch(collective: str, tensors: tuple[torch.Tensor, ...], parts: list[torch.Tensor]) -> tuple[int, int]:
    """Operate on each tensor in turn between two barriers; return the nanoseconds taken, and those of CPU."""
    dist.barrier()
    cpu, start = time.process_time_ns(), time.monotonic_ns()
    for tensor, part in zip(tensors, parts, strict=True):
        if collective == "allreduce":
            dist.all_reduce(tensor)
        elif collective == "broadcast":
            dist.broadcast(tensor, 0)
        elif collective == "allgather":
            dist.all_gather_single(tensor, part)
        else:
            dist.reduce_scatter_single(part, tensor)
    elapsed, cpu = time.monotonic_ns() - start, time.process_time_ns() - cpu
    dist.barrier()
    return elapsed, cpu


def main() -> None:
    """Take the turn and write this rank's report."""
    directory, stride = Path(sys.argv[1]), int(sys.argv[2])
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = f"file://{directory}/store"
    backend = os.environ.get("BACKEND", "gloo")
    if backend == "braid":
        importlib.import_module("braid_torch")
    dist.init_process_group(backend, init_method=store, rank=rank, world_size=ranks)
    own, want = read_tile(directory / f"input-{rank}"), read_tile(directory / "want")

    report: list[str] = []
    collective = sys.argv[3]
    for shape in sys.argv[4:]:
        count, batch, rounds = map(int, shape.split(":"))
        buffer = torch.empty(batch, count, dtype=torch.float32)
        mine = slice(rank * (count // ranks), (rank + 1) * (count // ranks))
        for _ in range(rounds):
            shift = len(report) * stride
            buffer.copy_(spread(own, batch * count, shift).view(batch, count))
            parts = buffer[:, mine].clone()
            if collective == "allgather" or (collective == "broadcast" and rank > 0):
                buffer.zero_()
            elapsed, cpu = time_batch(collective, buffer.unbind(), list(parts))
            right = spread(want, batch * count, shift).view(batch, count)
            wrong = int(
                torch.count_nonzero(parts != right[:, mine] if collective == "reduce-scatter" else buffer != right)
            )
            report.append(f"{elapsed} {wrong} 0 0 {cpu}\n")

    (directory / f"report-{rank}").write_text("".join(report))
    dist.barrier()  # a rank that left early would break the others' connections
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
    os._exit(0)  # unloading PyTorch would add a quarter to the CPU of a short turn
