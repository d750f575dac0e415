package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// A ratio sets one contender against the fastest of some others. It is shown only if all were measured.
type ratio struct {
	of      string
	against []string
	label   string
}

var ratios = slices.Concat(againstPeers(braid), []ratio{
	{braid, []string{braidDirect}, braidDirect},
	{braidPreloaded, []string{mpiDefault}, mpiDefault},
	{braidPreloaded, []string{mpiDefault, mpiRing}, "Open MPI at its best"},
	{braidLossy, []string{braid}, braid},
	{braidBFloat16, []string{braid}, braid},
	{braidReproducible, []string{braid}, braid},
	{braidEncrypted, []string{braid}, braid},
	{braidFused, []string{braid}, braid},
	{braidAsync, []string{braid}, braid},
	{braidOneByOne, []string{braid}, braid},
	{braid + interleaved, []string{gloo}, "Gloo in order"},
	{braidDirect + interleaved, []string{gloo}, "Gloo in order"},
	{gloo + interleaved, []string{gloo}, "Gloo in order"},
}, againstPeers(braidDirect), againstPeers(braidSwitched), []ratio{{braidSwitched, []string{braid}, braid}},
	againstPeers(braidStreamed), []ratio{{braidStreamed, []string{braid}, braid}}, againstPeers(braidUDP), againstPeers(braidTCP))

func againstPeers(of string) []ratio {
	return []ratio{
		{of, []string{gloo, mpiDefault, mpiRing}, "the better of Gloo and Open MPI"},
		{of, []string{gloo}, gloo},
		{of, []string{mpiDefault, mpiRing}, "Open MPI at its best"},
	}
}

var titles = map[string]string{
	workload.AllReduce:     "Float32 sum in place",
	workload.Broadcast:     "Broadcast of float32",
	workload.AllGather:     "AllGather of float32, by the size of the result",
	workload.ReduceScatter: "ReduceScatter of float32 sums, by the size of the input",
	ddp:                    "A training step of DistributedDataParallel, by the size of the gradients",
}

func report(o Options, contenders []*contender) string {
	var b strings.Builder
	fmt.Fprintf(&b, "Network: %v\n", o.layout())
	if o.pins() {
		fmt.Fprintf(&b, "Cores: %v\n", o.plan)
	}
	fmt.Fprintf(&b, "%s, %s\n", titles[cmp.Or(o.Collective, workload.AllReduce)], o.schedule().String())
	for _, c := range contenders {
		switch {
		case c.missing != nil:
			fmt.Fprintf(&b, "  %-29s MISSING: %v\n", c.name, c.missing)
		case c.failure != nil:
			fmt.Fprintf(&b, "  %-29s FAILED\n", c.name)
		default:
			fmt.Fprintf(&b, "  %-29s %s\n", c.name, c.about)
		}
	}
	measured := standing(contenders)
	if len(measured) > 0 {
		for i, size := range o.Sizes {
			writeRatios(&b, slices.Concat(ratios, codeRatios(), twinRatios(measured)), writeTable(&b, size, o.schedule().shapeOf(size).Batch, i, measured))
			writeAccuracy(&b, i, measured)
			writeCPU(&b, size, i, measured)
		}
	}
	if o.NIC {
		writeTraffic(&b, "Busiest host link", measured, func(c *contender) *traffic { return &c.traffic })
	}
	if o.Network == sites {
		writeTraffic(&b, "The first site's long link", measured, func(c *contender) *traffic { return &c.longLink })
	}
	for _, c := range measured {
		writeSwitches(&b, c)
	}
	writeSummary(&b, summarise(o.Sizes, contenders))
	return b.String()
}

func writeTraffic(b *strings.Builder, title string, contenders []*contender, of func(*contender) *traffic) {
	fmt.Fprintf(b, "\n%-31s %12s %12s   (tensors an operation, with all headers)\n", title, "out", "in")
	for _, c := range contenders {
		out, in := of(c).busiest()
		fmt.Fprintf(b, "  %-29s %12.3f %12.3f\n", c.name, out, in)
	}
}

func writeSwitches(b *strings.Builder, c *contender) {
	if len(c.switches) == 0 {
		return
	}
	fmt.Fprintf(b, "\n%-31s %12s %12s %12s\n", c.name, "partials in", "merged", "share")
	for _, name := range slices.Sorted(maps.Keys(c.switches)) {
		s := c.switches[name]
		fmt.Fprintf(b, "  %-29s %12d %12d %11.1f%%\n", name, s.Partials, s.Merged, 100*float64(s.Merged)/float64(max(s.Partials, 1)))
	}
}

// writeTable shows the series at one index, and returns the medians by name.
func writeTable(b *strings.Builder, size option.Size, batch, index int, contenders []*contender) map[string]time.Duration {
	title := size.String()
	if batch > 1 {
		title += fmt.Sprintf(", %d in a row", batch)
	}
	fmt.Fprintf(b, "\n%-31s %12s %12s %12s %16s %7s %12s %12s\n", title, "time (us)", "fastest", "slowest", "goodput (Mbit/s)", "merge", "p90", "p99")
	medians := map[string]time.Duration{}
	for _, c := range contenders {
		s := c.series[index]
		median, tail := stats.Median(s.times), stats.PercentilesOf(s.times)
		medians[c.name] = median
		merge := "-"
		if s.partials > 0 {
			merge = fmt.Sprintf("%.2f", s.merge())
		}
		fmt.Fprintf(b, "  %-29s %12.1f %12.1f %12.1f %16.2f %7s %12s %12s\n", c.name, stats.Microseconds(median),
			stats.Microseconds(slices.Min(s.times)), stats.Microseconds(slices.Max(s.times)), stats.Goodput(int64(size), median), merge,
			stats.Cell(tail.P90), stats.Cell(tail.P99))
	}
	return medians
}

func writeRatios(b *strings.Builder, ratios []ratio, medians map[string]time.Duration) {
	for _, r := range ratios {
		best := medians[r.against[0]]
		if third, ok := medians[mpiTwoCopies]; ok && slices.Contains(r.against, mpiDefault) {
			best = min(best, third)
		}
		for _, name := range r.against {
			best = min(best, medians[name]) // zero if any is absent
		}
		if own := medians[r.of]; own > 0 && best > 0 {
			fmt.Fprintf(b, "  %-48s %6.2fx the goodput, %6.2fx the time\n",
				r.of+" / "+r.label, float64(best)/float64(own), float64(own)/float64(best))
		}
	}
}
