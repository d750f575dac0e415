"""Train with DDP on one GPU in each way that Braid offers, and compare weights and times with those of NCCL's sockets.

It runs in the directory that kit.sh has filled, and needs only PyTorch. The ranks share the GPU, and NCCL takes each
for a node, since their NCCL_HOSTIDs differ. All traffic is on loopback.
"""

import argparse
import ctypes
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

try:
    import torch
except ImportError as missing:
    raise SystemExit(f"test-gpu: {sys.executable} has no PyTorch; name another with PYTHON=") from missing

KIT = Path(__file__).resolve().parent
PATIENCE = 150  # seconds for one way
WARM_UP = 2  # steps; DDP lays its buckets out anew in the second
TOLERANCE = 1e-3  # of the distance that training has moved the weights


class CheckError(Exception):
    """A way of training that has failed."""


@dataclass
class Way:
    """A way of training, and the evidence that it was taken."""

    name: str
    backend: str
    hook: str = "none"
    variables: dict[str, str] = field(default_factory=dict)
    logged: tuple[str, ...] = ()  # by every rank
    merges: bool = True  # switchd adds packets


def ways(device: str) -> list[Way]:
    """List them, with first the one that the others are held to."""
    if device == "cpu":
        return [
            Way("Gloo", "gloo", merges=False),
            Way("braid_torch", "braid"),
            Way("braid_torch's hook", "gloo", hook="braid"),
        ]
    sockets = {"NCCL_NET_PLUGIN": "none", "NCCL_NET": "Socket"}
    plugin = {"NCCL_NET_PLUGIN": "braid"}
    loaded = ("Using network Braid", "NET/Braid : ")
    return [
        Way("NCCL's sockets", "nccl", variables=sockets, logged=("Using network Socket",), merges=False),
        Way("plugin, ring", "nccl", variables=plugin, logged=loaded, merges=False),
        Way("plugin, CollNet", "nccl", variables=plugin | {"NCCL_COLLNET_ENABLE": "1"}, logged=loaded),
        Way("braid_torch", "braid"),
        Way("braid_torch's hook", "nccl", hook="braid", variables=sockets),
    ]


def environment() -> dict[str, str]:
    """Keep nothing that the machine says about NCCL or Braid."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("NCCL_", "BRAID_"))}
    libraries = os.pathsep.join(filter(None, [str(KIT / "lib"), kept.get("LD_LIBRARY_PATH")]))
    loopback = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    return kept | loopback | {"LD_LIBRARY_PATH": libraries, "PYTHONPATH": str(KIT), "OMP_NUM_THREADS": "1"}


@contextmanager
def switchd(log: Path) -> Iterator[str]:
    """Run a switch, and give its address. Afterwards its log has its counters."""
    command = [str(KIT / "switchd"), "--listen", "127.0.0.1:0"]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment()) as process,
    ):
        try:
            address = process.stdout.readline().removeprefix("listening on ").strip() if process.stdout else ""
            if not address:
                raise CheckError(f"switchd did not start: {log.read_text()}")
            yield address
        finally:
            process.terminate()


def run_ranks(way: Way, options: argparse.Namespace, directory: Path, switch: str) -> None:
    """Run the trainers to their end, or until one fails."""
    shared = environment() | way.variables | {"NCCL_DEBUG": "INFO", "BRAID_SWITCH": switch}
    shared["BRAID_TRANSPORT"] = "switch,stream"  # or ranks of one machine would share memory
    with ExitStack() as stack:
        ranks = []
        for rank in range(options.ranks):
            arguments = [directory, rank, options.ranks, options.device, way.backend, way.hook, options.steps]
            log = stack.enter_context((directory / f"{rank}.log").open("w"))
            command = [sys.executable, str(KIT / "trainer.py"), *map(str, arguments)]
            own = shared | {"NCCL_HOSTID": f"node-{rank}"}
            ranks.append(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, env=own)))
            stack.callback(ranks[-1].kill)
        deadline = time.monotonic() + PATIENCE
        while any(statuses := [process.poll() for process in ranks]) or None in statuses:
            for rank, status in enumerate(statuses):
                if status or (status is None and time.monotonic() > deadline):
                    outcome = f"exited with {status}" if status else f"has not ended after {PATIENCE} s"
                    raise CheckError(f"rank {rank} {outcome}:\n{(directory / f'{rank}.log').read_text()[-3000:]}")
            time.sleep(0.05)


def check_evidence(way: Way, rank_logs: list[str], switch_log: str) -> None:
    """Fail if the data took another way than the one named, as NCCL does in silence when it cannot load a plugin."""
    for rank, log in enumerate(rank_logs):
        for text in way.logged:
            if text not in log:
                raise CheckError(f"rank {rank} did not log {text!r}")
    counted = re.search(r"msg=stopped .*\bpartials=(\d+)", switch_log)
    if not counted:
        raise CheckError(f"switchd left no counters: {switch_log}")
    # Setting up sends a few packets, and one step at least a frame for each 256 KiB.
    if (int(counted[1]) >= 64) != way.merges:
        raise CheckError(f"switchd got {counted[1]} partials, and was {'' if way.merges else 'not '}to add gradients")


def deviation(before: torch.Tensor, weights: list[torch.Tensor], reference: torch.Tensor) -> float:
    """Return how far the ranks' weights are from the reference, as a share of how far training has moved that."""
    if not all(torch.equal(weights[0], other) for other in weights):
        raise CheckError("the ranks' weights differ")
    share = float((weights[0] - reference).norm() / (reference - before).norm())
    if not share <= TOLERANCE:
        raise CheckError(f"the weights are off by {share:.1e} of the distance trained, and may be by {TOLERANCE:.0e}")
    return share


def train(way: Way, options: argparse.Namespace, directory: Path) -> tuple[torch.Tensor, list[torch.Tensor], float]:
    """Return the first weights, each rank's last, and the median time of a step on its slowest rank."""
    directory.mkdir()
    with switchd(directory / "switchd.log") as switch:
        run_ranks(way, options, directory, switch)
    logs = [(directory / f"{rank}.log").read_text() for rank in range(options.ranks)]
    check_evidence(way, logs, (directory / "switchd.log").read_text())
    files = [directory / f"{rank}.pt" for rank in range(options.ranks)]
    saved = [torch.load(file) for file in files]
    for file in files:
        file.unlink()
    steps = [max(times) for times in zip(*(rank["times"] for rank in saved), strict=True)]
    return saved[0]["before"], [rank["after"] for rank in saved], statistics.median(steps[WARM_UP:])


def compare(options: argparse.Namespace, logs: Path) -> bool:
    """Print a line for each way, and report whether all have passed."""
    passed, reference, first_step = True, None, 0.0
    print(f"{'gradients go by':20} {'step (ms)':>9} {'speed':>6}  weights off by")
    for number, way in enumerate(ways(options.device)):
        try:
            before, weights, step = train(way, options, logs / str(number))
            if reference is None:
                reference, first_step = weights[0], step
            off = deviation(before, weights, reference)
            print(f"{way.name:20} {1000 * step:9.1f} {first_step / step:6.2f}  {off:.1e}", flush=True)
        except CheckError as error:
            print(f"{way.name:20} FAILED, with logs in {logs / str(number)}: {error}", flush=True)
            passed = False
            if number == 0:
                break
    return passed


def test_braid_torch() -> bool:
    """Run its own tests of CUDA tensors."""
    command = [sys.executable, "-m", "unittest", "discover", "-s", str(KIT / "tests"), "-p", "test_gpu.py"]
    return subprocess.run(command, env=environment() | {"SWITCHD": str(KIT / "switchd")}, check=False).returncode == 0


def main() -> None:
    """Check the machine and the kit, and then Braid."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses, with Gloo for NCCL")
    parser.add_argument("--ranks", type=int, choices=range(2, 9), default=3, help="the tuner takes CollNet from 3 on")
    parser.add_argument("--steps", type=int, choices=range(WARM_UP + 1, 1001), default=10, metavar="N")
    parser.add_argument("--logs", type=Path, help="where to make the directory of logs (default: among temporary ones)")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit(f"test-gpu: PyTorch {torch.__version__} finds no GPU, so nothing was tested")
    try:
        ctypes.CDLL(str(KIT / "lib/libnccl-net-braid.so"))
    except OSError as error:
        raise SystemExit(f"test-gpu: {error}; `make gpu-kit` builds it, on a system no newer than this") from error
    if options.device == "cuda":
        nccl = ".".join(map(str, torch.cuda.nccl.version()))
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, NCCL {nccl}, {options.ranks} ranks")
    passed = compare(options, Path(tempfile.mkdtemp(prefix="braid-gpu-", dir=options.logs)).resolve())
    if options.device == "cuda":
        passed = test_braid_torch() and passed
    if not passed:
        raise SystemExit("test-gpu: FAILED")
    print("test-gpu: passed" if options.device == "cuda" else "test-gpu: rehearsed on CPUs, with no GPU and no NCCL")


if __name__ == "__main__":
    main()
