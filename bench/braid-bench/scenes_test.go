//go:build system

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/internal/testing/need"
)

func TestScenesReportEveryFigure(t *testing.T) {
	testnet.Require(t)
	switchd := buildSwitchd(t)
	const ratio, stall = ` +\d+\.\d\dx\n`, ` +-?\d+ ms `
	for _, test := range []struct {
		name, line string
		want       []string
	}{
		{"ecmp", "ecmp --ranks 2 --runs 2 --peers absent",
			[]string{"8 QPs, worst of 2 / Braid quiet" + ratio, "one QP, worst of 1 / Braid quiet" + ratio, "Gloo MISSING: no python"}},
		{"rails", "rails --ranks 3 --cases equal,unequal",
			[]string{"(?s)direct:.*two rails / one" + ratio + ".*switchd:.*two rails / one" + ratio, "1.25 times one rail" + ratio}},
		{"pool", "pool --ranks 3 --servers 2 --peers absent", []string{"pool of 2 / no server" + ratio, `against a ring +1\.22x`, "Gloo MISSING"}},
		{"worth", "worth --ranks 3 --servers 2 --peers absent", []string{`(?s)star .*saving +-?[\d.]+% +-?[\d.]+% .*pool of 2 .*saving`}},
		{"tcp", "tcp --ranks 2 --via switchd --congestion reno,absent --settle 50ms",
			[]string{`alone .*\n.*TCP 0%`, `beside reno .*\n.*Braid \d+%, TCP \d+%`, "absent MISSING"}},
		{"congested", "congested --ranks 2 --cases slow,moving --every 100ms",
			[]string{"(?s)at 20mbit:.*adaptive / static" + ratio + ".*adaptive / static" + ratio + `  it moved \d+ times`}},
		{"iperf3", "congested --ranks 2 --cases iperf --policies adaptive -w 0",
			[]string{`TCP: [1-9]\d* [1-9]\d* 0 0 Mbit/s`, "adaptive / quiet" + ratio}},
		{"lanes", "lanes --rates configured --for 1s", []string{`(?s)no policy:.*rate configured:.*together: large [\d.]+ Mbit/s.*p99 \d+ µs.*against no policy` + ratio}},
		{"crowd", "crowd --jobs 3 --hosts 3 --for 1s --memory 16KiB", []string{`2 jobs beside a stalled one.*fairness [01]\.\d+\n.* [1-9]\d* found the pool full`}},
		{"failover", "failover --ranks 4 --repeats 1 --settle 0",
			[]string{"spine0's switchd killed" + stall, "link to spine0 cut" + stall, "leaf0's switchd killed" + stall, "goodput / quiet" + ratio}},
	} {
		t.Run(test.name, func(t *testing.T) {
			if test.name == "iperf3" {
				need.Program(t, "iperf3")
			}
			out := succeed(t, "paths "+test.line+" --size 128K -n 1", "--switchd", switchd)
			for _, want := range append(test.want, "no error and no wrong element\n$") {
				assert.Regexp(t, want, out)
			}
		})
	}
}

func TestAClosComparisonShowsSpinesMerging(t *testing.T) {
	testnet.Require(t)
	out := succeed(t, "compare --network clos --leaves 3 --spines 1 --ranks 3 --contenders braid --sizes 1M -m 1 --rounds 1 -n 2",
		"--switchd", buildSwitchd(t))
	assert.Regexp(t, `\n  leaf2 +[1-9]\d* .*\n  spine0 +[1-9]\d* +[1-9]\d* `, out)
}

func TestScenariosWithTheRealSwitchd(t *testing.T) {
	switchd := buildSwitchd(t)
	for _, test := range []struct {
		name, line, want string
		root             bool
	}{
		{"switch-kill", "soak switch-kill --rate none --size 256K --kills 1 --pause 50ms --recovered 1", "1 kills in", false},
		{"shrink", "soak shrink --size 256K --kills 1", "first checked sum on 2 ranks: median", false},
		{"footprint", "soak footprint --size 8M --idle 100ms", "\nswitchd ", false},
		{"reproducible", "soak reproducible --rate none --loss 0 --size 256K --runs 2 --plain-runs 0", "18 results, 1 distinct", false},
		{"variants", "compare --sizes 64K -m 1 --rounds 1 -n 1 -w 0 --contenders bfloat16,reproducible,fused,unfused", "Braid one by one", true},
		{"placement", "compare --sizes 1M -m 1 --rounds 1 -n 1 -w 0 --contenders direct --network clos --leaves 3 --spines 1 --topology --interleaved --nic",
			"Busiest host link", true},
		{"loss", "soak loss --size 256K --duration 500ms", "a loss of 2% dropped", true},
		{"compare", "compare --sizes 1M --rounds 1 -n 1 -w 0 --loss 1 --peers absent", "Braid under loss / Braid ", true},
	} {
		t.Run(test.name, func(t *testing.T) {
			if test.root {
				testnet.Require(t)
			}
			assert.Contains(t, succeed(t, test.line, "--ranks=3", "--switchd", switchd), test.want)
		})
	}
}
