"""Statistics, the diagnosis and the recorder."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import ranks
import torch
import torch.distributed as dist
from ranks import check


class Reports(unittest.TestCase):
    def test_a_stuck_group_names_the_late_rank(self):
        diagnosed = ranks.fork.Event()

        def program(rank):
            group = dist.group.WORLD
            dist.all_reduce(torch.ones(1000))
            sums = [row for row in group.stats()["Collectives"] if row["Collective"] == "AllReduce"]
            check.assertGreaterEqual(sums[0]["Bytes"], 4000)
            check.assertEqual(group.stats()["Operations"], group.counter("operations"))
            if rank == 1:
                diagnosed.wait(ranks.PATIENCE)
            work = dist.barrier(async_op=True)
            if rank == 0:
                ranks.until(lambda: any(verdict.get("ranks") == [1] for verdict in group.diagnosis()))
                group.write_record(path)
                diagnosed.set()
            work.wait()

        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "rank-0.json")
            ranks.run(2, program, BRAID_HUNG_AFTER="1s")
            self.assertEqual(json.loads(path.read_text())["rank"], 0)
            doctor = subprocess.run([os.environ["SWITCHD"], "doctor", path], capture_output=True, text=True)
            self.assertIn("rank 1", doctor.stdout, doctor.stderr)
