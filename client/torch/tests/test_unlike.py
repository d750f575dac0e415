"""Calls that differ, though what travels for them is of one type and length."""

import unittest

import braid_torch
import ranks
import torch
import torch.distributed as dist
from ranks import check


class Unlike(unittest.TestCase):
    def test_bitwise_ops(self):
        def program(rank):
            with check.assertRaises(braid_torch.MismatchError):
                dist.all_reduce(torch.tensor([1 << rank]), (dist.ReduceOp.BAND, dist.ReduceOp.BOR)[rank])

        ranks.run(2, program)

    def test_sparse_shapes(self):
        def program(rank):
            with check.assertRaises(braid_torch.BraidError) as caught:
                dist.all_reduce(torch.ones(2 + rank).to_sparse())
            return type(caught.exception)

        # The first to see it aborts the group, which may reach the other before the values do.
        self.assertIn(braid_torch.MismatchError, ranks.run(2, program))

    def test_coalesced_lengths(self):
        def program(rank):
            tensors = [torch.ones(length) for length in ((3, 1), (1, 3))[rank]]
            with check.assertRaises(braid_torch.MismatchError):
                dist.group.WORLD.allreduce_coalesced(tensors).wait()

        ranks.run(2, program)
