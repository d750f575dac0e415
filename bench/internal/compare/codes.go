package compare

import (
	"errors"
	"fmt"
	"strings"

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

func (o Options) checkCodes() error {
	collective, _ := workload.Named(o.Collective)
	switch {
	case o.Collective == ddp:
	case o.lineup().wants("gloo-bf16") || o.lineup().wants("gloo-powersgd"):
		return errors.New("--contenders gloo-bf16 and gloo-powersgd are for --collective ddp")
	case o.lineup().wantsAnyCode() && !collective.Reduces:
		return errors.New("--contenders bf16, int8 and int4 are for --collective allreduce, reduce-scatter and ddp")
	}
	return nil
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
