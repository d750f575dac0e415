//go:build system

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

func TestAnInjectedHangIsBlamedOnItsRank(t *testing.T) {
	testnet.Require(t)
	out := succeed(t, "diagnose inject --networks star --faults hung-outside --places 1 --size 64K --seed 1", "--switchd", buildSwitchd(t))
	assert.Regexp(t, `star, hung-outside, rank \d \(h\d\): right in .*\n1 of 1 right`, out)
}
