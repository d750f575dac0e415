package preflight

import (
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/median"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

// Unreachable is the verdict on a path that carries nothing. The other kinds are those of a running job.
const Unreachable faulttol.Kind = "unreachable"

const headers = 48 // of IPv6 and UDP, which are the longer

// Expectations are what paths are held to. Zero expects nothing.
type Expectations struct {
	MTU   int
	Rate  float64 // bits a second
	Share float64 // of the median rate
}

// A flaw is a path that falls short.
type flaw struct {
	from, to int
	evidence string
}

// Judge sets the verdicts, gravest first.
func (r *Report) Judge(want Expectations) {
	r.Verdicts = []faulttol.Verdict{}
	r.blame(Unreachable, func(_ int, p Path) string { return p.Error })

	// Paths within a host say nothing of those between hosts.
	rates, widest := map[bool][]float64{}, map[bool]int{}
	for from, n := range r.Nodes {
		for _, p := range n.Paths {
			local := r.local(from, p)
			if p.Error == "" {
				rates[local] = append(rates[local], p.Rate)
				widest[local] = max(widest[local], p.Datagram)
			}
		}
	}
	usual := median.High(rates[false])
	r.blame(faulttol.SlowInside, func(from int, p Path) string {
		switch {
		case p.Error != "":
		case p.Rate < want.Rate:
			return fmt.Sprintf("%s, where %s is expected", FormatRate(p.Rate), FormatRate(want.Rate))
		case !r.local(from, p) && p.Rate < want.Share*usual:
			return fmt.Sprintf("%s, where the median is %s", FormatRate(p.Rate), FormatRate(usual))
		}
		return ""
	})

	needed := min(want.MTU-headers, wire.MaxDatagram+28-headers)
	narrow := r.blame(faulttol.NarrowPath, func(from int, p Path) string {
		switch {
		case p.Error != "":
		case p.Datagram < needed:
			return fmt.Sprintf("datagrams of %d bytes, too few for an MTU of %d", p.Datagram, want.MTU)
		case !r.local(from, p) && p.Datagram < widest[false]-(headers-28):
			return fmt.Sprintf("datagrams of %d bytes, where other paths carry %d", p.Datagram, widest[false])
		}
		return ""
	})
	if !narrow && r.Datagram < max(needed, widest[false]-(headers-28)) {
		r.Verdicts = append(r.Verdicts, faulttol.Verdict{
			Kind: faulttol.NarrowPath, Culprit: "a path to a switch, or one that was not tried",
			Evidence: fmt.Sprintf("all ranks together get datagrams of only %d bytes", r.Datagram),
		})
	}

	r.blameNodes(faulttol.FallenBack, func(rank int) string {
		n := r.Nodes[rank]
		if n.Switches >= n.Given {
			return ""
		}
		return fmt.Sprintf("%d of %d switches in use", n.Switches, n.Given)
	})
	intake := r.intake()
	r.blameNodes(faulttol.SmallBuffers, func(rank int) string { return diagnosis.BufferCaps(r.Nodes[rank].Buffer, intake[rank]/8) })
	if r.Gain != nil {
		r.Gain.judge(r.Nodes)
	}
}

// intake returns the highest rate that each rank has received at from another host.
func (r *Report) intake() []float64 {
	rates := make([]float64, len(r.Nodes))
	for from, n := range r.Nodes {
		for _, p := range n.Paths {
			if !r.local(from, p) {
				rates[p.To] = max(rates[p.To], p.Rate)
			}
		}
	}
	return rates
}

func (r *Report) local(from int, p Path) bool { return r.Nodes[from].Host == r.Nodes[p.To].Host }

// blame gives a verdict on each rank whose paths out, or in, are mostly flawed, and then on each path that is left.
// Where that is so of most ranks, there is one verdict on all. It reports whether it has given any.
func (r *Report) blame(kind faulttol.Kind, check func(from int, p Path) string) bool {
	var flaws []flaw
	size := len(r.Nodes)
	tried, badOut, badIn := make([]int, size), make([]int, size), make([]int, size)
	for from, n := range r.Nodes {
		for _, p := range n.Paths {
			evidence := check(from, p)
			if evidence != "" {
				flaws = append(flaws, flaw{from, p.To, evidence})
				badOut[from]++
				badIn[p.To]++
			}
			if evidence != "" || !r.local(from, p) {
				tried[from]++
			}
		}
	}
	sends := func(rank int) bool { return badOut[rank] > max(1, tried[rank]/2) }
	receives := func(rank int) bool { return badIn[rank] > max(1, tried[rank]/2) }
	var culprits []int
	for rank := range size {
		if sends(rank) || receives(rank) {
			culprits = append(culprits, rank)
		}
	}
	if 2*len(culprits) > size {
		r.Verdicts = append(r.Verdicts, faulttol.Verdict{Kind: kind, Culprit: "most paths", Evidence: flaws[0].evidence})
		return true
	}
	for _, rank := range culprits {
		f := flaws[slices.IndexFunc(flaws, func(f flaw) bool { return f.from == rank && sends(rank) || f.to == rank && receives(rank) })]
		r.add(kind, r.describe(rank), fmt.Sprintf("%d of %d paths from it and %d to it, such as: %s", badOut[rank], tried[rank], badIn[rank], f.evidence), rank)
	}
	for _, f := range flaws {
		if !sends(f.from) && !receives(f.to) {
			r.add(kind, r.describe(f.from)+" to "+r.describe(f.to), f.evidence, min(f.from, f.to), max(f.from, f.to))
		}
	}
	return len(flaws) > 0
}

// blameNodes gives one verdict on all ranks against which there is evidence.
func (r *Report) blameNodes(kind faulttol.Kind, evidence func(rank int) string) {
	var ranks []int
	for rank := range r.Nodes {
		if evidence(rank) != "" {
			ranks = append(ranks, rank)
		}
	}
	if len(ranks) == 1 {
		r.add(kind, r.describe(ranks[0]), evidence(ranks[0]), ranks...)
	} else if len(ranks) > 1 {
		r.add(kind, ranklist.Format(ranks), fmt.Sprintf("on rank %d, %s", ranks[0], evidence(ranks[0])), ranks...)
	}
}

func (r *Report) describe(rank int) string {
	return fmt.Sprintf("rank %d (%s)", rank, r.Nodes[rank].Name)
}

func (r *Report) add(kind faulttol.Kind, culprit, evidence string, ranks ...int) {
	v := faulttol.Verdict{Kind: kind, Culprit: culprit, Evidence: evidence, Ranks: ranks}
	for _, rank := range ranks {
		if name := r.Nodes[rank].Name; len(v.Nodes) < maxlen.Blamed && !slices.Contains(v.Nodes, name) {
			v.Nodes = append(v.Nodes, name)
		}
	}
	r.Verdicts = append(r.Verdicts, v)
}

// Summary is the paths from one Node that work.
type Summary struct {
	Reached, Datagram int
	RoundTrip         time.Duration
	Rate, LeastRate   float64
}

// Summary has medians, and zeros if no path works.
func (n *Node) Summary() Summary {
	var rates []float64
	var trips []time.Duration
	var datagrams []int
	for _, p := range n.Paths {
		if p.Error == "" {
			rates, trips, datagrams = append(rates, p.Rate), append(trips, p.RoundTrip), append(datagrams, p.Datagram)
		}
	}
	if len(rates) == 0 {
		return Summary{}
	}
	return Summary{len(rates), median.High(datagrams), median.High(trips), median.High(rates), slices.Min(rates)}
}

// FormatRate writes bits a second.
func FormatRate(rate float64) string {
	if rate >= 1e9 {
		return fmt.Sprintf("%.1f Gbit/s", rate/1e9)
	}
	return fmt.Sprintf("%.1f Mbit/s", rate/1e6)
}
