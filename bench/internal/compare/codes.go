package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// codes are the --contenders that are Braid with that code through switchd; with directly after them, with no switchd.
var codes = []string{"bf16", "int8", "int4"}

const directly = "-direct"

const (
	glooBF16     = "Gloo bf16 hook"
	glooPowerSGD = "Gloo PowerSGD"
)

// glooHooks are the --contenders that are Gloo under one of PyTorch's own hooks, by the names that ddp_rank.py knows.
var glooHooks = []struct{ flag, name, about string }{
	{"gloo-bf16", glooBF16, "bf16_compress_hook"},
	{"gloo-powersgd", glooPowerSGD, "powerSGD_hook of rank 4"},
}

func withCode(name, code string) string { return name + " code " + code }

func (o Options) wantsCode(suffix string) bool {
	return slices.ContainsFunc(codes, func(code string) bool { return o.wants(code + suffix) })
}

func (o Options) wantsAnyCode() bool { return o.wantsCode("") || o.wantsCode(directly) }

func (o Options) checkCodes() error {
	collective, _ := workload.Named(o.Collective)
	switch {
	case o.Collective == ddp:
	case o.wants("gloo-bf16") || o.wants("gloo-powersgd"):
		return errors.New("--contenders gloo-bf16 and gloo-powersgd are for --collective ddp")
	case o.wantsAnyCode() && !collective.Reduces:
		return errors.New("--contenders bf16, int8 and int4 are for --collective allreduce, reduce-scatter and ddp")
	}
	return nil
}

// enlistCodes returns those that compress. Braid's ranks run the given program, if there is one.
func (o Options) enlistCodes(ctx context.Context, dir string, python *peer, noPython error) (all []*contender) {
	add := func(c contender) {
		c.series = make([]series, len(o.Sizes))
		all = append(all, &c)
	}
	for _, code := range codes {
		v, about := variant{flags: []string{"--compress=" + code}, python: python, hook: code}, "rounding at random"
		if python != nil {
			about = "with error feedback"
		}
		if o.wants(code) {
			add(contender{
				name: withCode(braid, code), about: "through switchd, " + about, run: o.throughSwitchd(conditions{}),
				variant: v, missing: noPython, switches: tally{},
			})
		}
		if o.wants(code + directly) {
			add(contender{name: withCode(braidDirect, code), about: "no switchd, " + about, run: braidRunner(cluster.Access{}), variant: v, missing: noPython})
		}
	}
	for _, h := range glooHooks {
		if o.wants(h.flag) {
			p, err := o.preparePyTorch(ctx, dir, "gloo")
			add(contender{name: h.name, about: p.version + ", " + h.about, run: p.runGloo, variant: variant{hook: h.flag}, missing: err})
		}
	}
	return all
}

func codeRatios() (all []ratio) {
	for _, plain := range []string{braid, braidDirect} {
		for _, code := range codes {
			for _, other := range []string{plain, gloo, glooBF16, glooPowerSGD} {
				all = append(all, ratio{withCode(plain, code), []string{other}, other})
			}
		}
	}
	return all
}

// writeAccuracy shows what compressing has cost the series at one index.
func writeAccuracy(b *strings.Builder, index int, contenders []*contender) {
	const row = "  %-29s %12s %12s\n"
	heading := fmt.Sprintf(row, "Squared error", "over norm", "coded share")
	for _, c := range contenders {
		a, share := c.series[index].accuracy, "-"
		if a.Norm == 0 {
			continue
		}
		if a.Bytes > 0 {
			share = fmt.Sprintf("%.1f%%", 100*a.Share())
		}
		fmt.Fprintf(b, "%s"+row, heading, c.name, fmt.Sprintf("%.2e", a.SquaredError()), share)
		heading = ""
	}
}

func exportAccuracy(a workload.Accuracy) *results.Accuracy {
	if a.Norm == 0 {
		return nil
	}
	return &results.Accuracy{SquaredError: a.SquaredError(), CodedBytes: a.Coded, Bytes: a.Bytes}
}
