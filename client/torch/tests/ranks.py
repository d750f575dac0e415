"""Runs the ranks of a test as forks of this process, which has paid for importing PyTorch and never joins."""

import contextlib
import faulthandler
import multiprocessing
import os
import subprocess
import tempfile
import time
import traceback
import unittest
from datetime import timedelta

import braid_torch  # noqa: F401
import torch
import torch._dynamo  # which DDP and the optimisers would otherwise import in every rank
import torch.distributed as dist

PATIENCE = 360  # seconds; only a hang takes this long
OLDEST = torch.__version__ < (2, 9)
fork = multiprocessing.get_context("fork")
check = unittest.TestCase()
torch.set_num_threads(1)
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
if not hasattr(dist, "all_gather_single"):  # the tests use the newer names
    dist.all_gather_single, dist.reduce_scatter_single = dist.all_gather_into_tensor, dist.reduce_scatter_tensor


def _rank_main(program, rank, size, backend, directory, environment, outcome):
    faulthandler.dump_traceback_later(PATIENCE - 1)
    os.environ.update(environment)
    try:
        if backend:
            store = dist.FileStore(f"{directory}/store", size)
            dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timedelta(minutes=5))
        result = program(rank)
        if dist.is_initialized():
            dist.destroy_process_group()
        outcome.send((result, None))
    except BaseException:
        outcome.send((None, traceback.format_exc()))


def run(size, program, backend="braid", dying=(), **environment):
    """Call program(rank) in each rank of a new default group, and return the results. Only the dying may die."""
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        processes, pipes = [], []
        for rank in range(size):
            ours, theirs = fork.Pipe(duplex=False)
            process = fork.Process(
                target=_rank_main, args=(program, rank, size, backend, directory, environment, theirs)
            )
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(process.kill)
            processes.append(process)
            pipes.append(ours)
        results, waiting, deadline = [None] * size, set(range(size)), time.monotonic() + PATIENCE
        while waiting - set(dying):
            ready = multiprocessing.connection.wait([pipes[rank] for rank in waiting], deadline - time.monotonic())
            check.assertTrue(ready, f"ranks {waiting} hang")
            for rank in map(pipes.index, ready):
                waiting.remove(rank)
                try:
                    results[rank], failure = pipes[rank].recv()
                except EOFError:
                    failure = None if rank in dying else "it died"
                if failure:
                    check.fail(f"rank {rank}:\n{failure}")
        return results


@contextlib.contextmanager
def switchd():
    """Start the program that $SWITCHD names, and give its process and its address."""
    command = [os.environ["SWITCHD"], "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def until(condition):
    deadline = time.monotonic() + PATIENCE / 2
    while not condition():
        check.assertLess(time.monotonic(), deadline)
        time.sleep(0.005)
