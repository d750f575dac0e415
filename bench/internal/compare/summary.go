package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/stats"
)

func (c *contender) isPeer() bool { return !strings.HasPrefix(c.name, braid) }

// summarise sets the first plain form of Braid that was asked for against the fastest peer at each size.
// It is nil unless that form and some peer were measured.
func summarise(sizes []option.Size, contenders []*contender) *results.Summary {
	own := slices.IndexFunc(contenders, func(c *contender) bool {
		return slices.Contains([]string{braid, braidSwitched, braidStreamed, braidDirect, braidUDP, braidTCP, braidPreloaded}, c.name)
	})
	var peers []*contender
	var absent []string
	for _, c := range contenders {
		if c.variant.hook != "" { // its sums are not exact
			continue
		}
		if c.isPeer() && c.standing() {
			peers = append(peers, c)
		} else if c.isPeer() {
			absent = append(absent, c.name)
		}
	}
	if own < 0 || !contenders[own].standing() || peers == nil {
		return nil
	}
	s := &results.Summary{Of: contenders[own].name, Without: absent}
	for i, size := range sizes {
		s.Sizes = append(s.Sizes, lead(size, i, contenders[own], peers))
	}
	s.Worst = slices.MinFunc(s.Sizes, func(a, b results.Lead) int { return cmp.Compare(a.Goodput, b.Goodput) })
	return s
}

func lead(size option.Size, index int, own *contender, peers []*contender) results.Lead {
	took := func(c *contender) float64 { return stats.Microseconds(stats.Median(c.series[index].times)) }
	best := slices.MinFunc(peers, func(a, b *contender) int { return cmp.Compare(took(a), took(b)) })
	return results.Lead{Size: int64(size), Time: took(own), Peer: best.name, PeerTime: took(best), Goodput: took(best) / took(own)}
}

func writeSummary(b *strings.Builder, s *results.Summary) {
	if s == nil {
		return
	}
	fmt.Fprintf(b, "\n%-33s %10s %12s %12s\n", s.Of+" / the better peer", "time (us)", "the peer's", "goodput")
	for _, l := range s.Sizes {
		fmt.Fprintf(b, "  %-29v %12.1f %12.1f %11.2fx   %s\n", option.Size(l.Size), l.Time, l.PeerTime, l.Goodput, l.Peer)
	}
	fmt.Fprintf(b, "  Worst: %v, with %.2fx the goodput of %s\n", option.Size(s.Worst.Size), s.Worst.Goodput, s.Worst.Peer)
	if s.Without != nil {
		fmt.Fprintf(b, "  Not measured, and perhaps faster: %s\n", strings.Join(s.Without, "; "))
	}
}
