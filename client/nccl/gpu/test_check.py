"""The judgements of check.py must be able to fail. Its whole run is rehearsed by ../gpu_test.go."""

import sys
import unittest
from unittest import mock

import check
import torch


class Judgements(unittest.TestCase):
    def test_weights(self):
        before, trained = torch.zeros(4), torch.ones(4)
        self.assertLess(check.deviation(before, [trained + 1e-6] * 2, trained), 1e-5)
        for weights in ([trained, trained + 1e-6], [trained * 1.01] * 2, [trained * torch.nan] * 2):
            with self.assertRaises(check.CheckError):
                check.deviation(before, weights, trained)
        with self.assertRaises(check.CheckError):
            check.deviation(before, [before], before)  # nothing was learnt

    def test_evidence(self):
        sockets, ring, collnet = check.ways("cuda")[:3]
        braid = "NCCL INFO Using network Braid\nNCCL INFO NET/Braid : Braid version=1"
        fallen_back = "NCCL INFO Using network Socket"
        busy, idle = "level=INFO msg=stopped partials=900 merged=600", "level=INFO msg=stopped partials=9 merged=4"
        check.check_evidence(sockets, [fallen_back] * 2, idle)
        check.check_evidence(ring, [braid] * 2, idle)
        check.check_evidence(collnet, [braid] * 2, busy)
        for way, logs, switch in [
            (ring, [braid, fallen_back], idle),
            (collnet, [braid] * 2, idle),
            (collnet, [braid] * 2, "panic"),
            (sockets, [fallen_back] * 2, busy),
        ]:
            with self.assertRaises(check.CheckError):
                check.check_evidence(way, logs, switch)

    def test_no_gpu_is_a_failure(self):
        with (
            mock.patch.object(sys, "argv", ["check.py"]),
            mock.patch.object(torch.cuda, "is_available", return_value=False),
            self.assertRaisesRegex(SystemExit, "finds no GPU, so nothing was tested"),
        ):
            check.main()
