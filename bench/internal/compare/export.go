package compare

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/workload"
	"github.com/braid-collectives/braid/internal/version"
)

// export is everything that a comparison measured.
func (o Options) export(contenders []*contender) results.Comparison {
	all := results.Comparison{
		Format: results.Format, Finished: time.Now().UTC().Truncate(time.Second), Machine: machine(),
		Network: o.layout().export(), Method: o.exportMethod(), Summary: summarise(o.Sizes, contenders),
	}
	measured := standing(contenders)
	for _, c := range contenders {
		all.Contenders = append(all.Contenders, o.exportContender(c, measured))
	}
	return all
}

func machine() results.Machine {
	var name unix.Utsname
	_ = unix.Uname(&name) // fails only on a bad pointer
	return results.Machine{
		Braid: version.String(), Go: runtime.Version(), Kernel: unix.ByteSliceToString(name.Release[:]),
		Arch: runtime.GOARCH, Cores: runtime.NumCPU(),
	}
}

// tuning names the variables that are recorded. It is a list, so that nothing private gets into a file
// that is made to be published.
var tuning = []string{"BRAID_TRANSPORT", "BRAID_DISABLE", "BRAID_QPS", "BRAID_STATS", "BRAID_SOCKET_BUFFER", "GOMAXPROCS"}

func (o Options) exportMethod() results.Method {
	collective := cmp.Or(o.Collective, workload.AllReduce)
	m := results.Method{
		Collective: collective, Title: titles[collective], Description: o.schedule().String(), Rounds: o.Rounds,
		Iterations: o.Iters, Warmup: o.Warmup, SwitchdFlags: strings.Fields(o.SwitchdFlags), Environment: map[string]string{},
		Cores: o.Pinning.export(o.plan),
	}
	for _, name := range tuning {
		if value := os.Getenv(name); value != "" {
			m.Environment[name] = value
		}
	}
	return m
}

func (o Options) exportContender(c *contender, measured []*contender) results.Contender {
	out := results.Contender{Name: c.name, About: c.about, Peer: c.isPeer(), Missing: words(c.missing), Failure: words(c.failure)}
	if !c.standing() {
		return out
	}
	for i, size := range o.Sizes {
		m := c.series[i].export(size)
		m.Batch, m.RankCPUOverGloo = o.schedule().shapeOf(size).Batch, cpuOverGloo(c, i, measured)
		out.Sizes = append(out.Sizes, m)
	}
	for name, counted := range c.switches {
		out.Switches = append(out.Switches, results.Switch{Name: name, Partials: counted.Partials, Merged: counted.Merged})
	}
	slices.SortFunc(out.Switches, func(a, b results.Switch) int { return cmp.Compare(a.Name, b.Name) })
	if o.NIC {
		out.LinkOut, out.LinkIn = c.traffic.busiest()
	}
	if o.Network == sites {
		out.LongOut, out.LongIn = c.longLink.busiest()
	}
	return out
}

func words(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (s series) export(size option.Size) results.Measurement {
	return results.Measurement{
		Size: int64(size), Times: s.times, Time: stats.PercentilesOf(s.times), Goodput: stats.Goodput(int64(size), stats.Median(s.times)),
		Merge: s.merge(), RankCPU: s.rankCPU, RankCost: secondsPerGB(s.rankCPU, size),
		SwitchCPU: s.switchCPU, SwitchCost: secondsPerGB(s.switchCPU, size),
		IntakeBytes: s.intake.bytes, IntakeCPU: s.intake.cpu, IntakeRate: s.intake.rate(),
		Accuracy: exportAccuracy(s.accuracy),
	}
}
