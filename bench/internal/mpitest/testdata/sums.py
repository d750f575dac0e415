"""Reduces random arrays with mpi4py, and prints the results as JSON."""

import json
from pathlib import Path

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
random = np.random.default_rng(world.rank)
integers, floats = [], []
for op in (MPI.SUM, MPI.MAX, MPI.BXOR):
    values = random.integers(-(2**40), 2**40, 3000)
    world.Allreduce(MPI.IN_PLACE, values, op)
    integers += values.tolist()
for kind in (np.float32, np.float64):
    own = random.standard_normal(3000).astype(kind)
    total = np.empty_like(own)
    MPI.Request.Waitall([world.Iallreduce(own, total), world.Ibarrier()])
    floats += total.tolist()
    world.Reduce(own, total, MPI.MIN)
    floats += total.tolist()
integers.append(world.allreduce(world.rank))
if world.rank == 0:
    Path("results.json").write_text(json.dumps({"Integers": integers, "Floats": floats}))
