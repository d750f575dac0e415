"""Runs PyTorch's own distributed_test, as installed, on Braid. It fails if a test passes on Gloo and not on Braid.

usage: conformance.py [PART_OF_A_NAME...]

Braid gets the tests that the suite gives Gloo, and takes Gloo's place in the groups that they make by name. Gloo runs
only those that Braid has not passed. Ranks are forks of this process, so that PyTorch is imported once.
"""

import collections
import contextlib
import multiprocessing
import os
import sys
import tempfile
import types
import unittest
from pathlib import Path
from unittest import mock

# Tests whose names begin so match the words of Gloo's errors. Braid must raise the same type, with these.
WORDING = {
    "test_barrier_timeout_": "timed out",
    "test_monitored_barrier_": "have not reached monitored_barrier",
}

scratch = tempfile.TemporaryDirectory()
STORE, LOG = Path(scratch.name, "store"), Path(scratch.name, "log")
os.environ.update(BACKEND="gloo", INIT_METHOD=f"file://{STORE}", TEMP_DIR=scratch.name)
os.environ.update(WORLD_SIZE="4", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")

# The suite takes only a base class from expecttest.
sys.modules["expecttest"] = expecttest = types.ModuleType("expecttest")
expecttest.TestCase, expecttest.ACCEPT = unittest.TestCase, False

import braid_torch  # noqa: E402, F401
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from torch.testing._internal import common_utils  # noqa: E402
from torch.testing._internal.distributed import distributed_test as suite  # noqa: E402

common_utils.SEED = 1234
for backends in (suite.PROFILING_SUPPORTED_BACKENDS, suite.SEND_RECV_PROFILING_SUPPORTED_BACKENDS):
    backends.append("braid")
for backends in suite.DistTestCases.backend_feature.values():
    if "gloo" in backends:
        backends.add("braid")


class Case(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)

    def assertRaisesRegex(self, kind, words, *arguments, **named):
        if suite.BACKEND == "braid":
            words = own_words(self._testMethodName) or words
        return super().assertRaisesRegex(kind, words, *arguments, **named)

    def _test_accumulate_gradients_no_sync(self, *arguments, **named):
        """This makes its model only for backends that it knows by name. The group stays what it is."""
        with mock.patch.object(suite, "BACKEND", "gloo"):
            super()._test_accumulate_gradients_no_sync(*arguments, **named)


def own_words(name):
    return next((words for start, words in WORDING.items() if name.startswith(start)), "")


@contextlib.contextmanager
def in_place_of_gloo(backend):
    def new_group(*arguments, make=dist.new_group, **named):
        if named.get("backend") == "gloo":
            named["backend"] = backend
        return make(*arguments, **named)

    with (
        mock.patch.dict(os.environ, BACKEND=backend),
        mock.patch.object(suite, "BACKEND", backend),
        mock.patch.object(dist, "new_group", new_group),
    ):
        yield


@contextlib.contextmanager
def logged():
    """Send all that the ranks print to the log."""
    kept = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with LOG.open("w") as log:
        for descriptor in kept:
            os.dup2(log.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        for descriptor, copy in kept.items():
            os.dup2(copy, descriptor)
            os.close(copy)


def run(name, backend):
    """Return "passed", "skipped" or "failed", and why."""
    STORE.unlink(missing_ok=True)
    result = unittest.TestResult()
    with in_place_of_gloo(backend), logged():
        Case(name).run(result)
    for _, trace in result.errors + result.failures:
        return "failed", trace + LOG.read_text(errors="replace")[-2000:]
    for _, reason in result.skipped:
        if "small world size" in reason and os.environ["WORLD_SIZE"] != "8":
            with mock.patch.dict(os.environ, WORLD_SIZE="8"):
                return run(name, backend)
        return "skipped", reason
    return "passed", ""


def judge(name):
    outcome, why = run(name, "braid")
    if outcome == "passed":
        return "passed, with Braid's own words" if own_words(name) else "passed", ""
    if (on_gloo := run(name, "gloo")[0]) != "passed":
        return f"{outcome}, and {on_gloo} on Gloo", why if outcome == "failed" else ""
    return "FAILED", why


def main():
    parts = sys.argv[1:] or [""]
    names = [name for name in unittest.TestLoader().getTestCaseNames(Case) if any(part in name for part in parts)]
    counts = collections.Counter()
    for name in names:
        verdict, why = judge(name)
        counts[verdict] += 1
        print(f"{name}: {verdict}", why, flush=True)
    print(f"PyTorch {torch.__version__}:", "; ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return 1 if counts["FAILED"] or not names else 0


if __name__ == "__main__":
    sys.exit(main())
