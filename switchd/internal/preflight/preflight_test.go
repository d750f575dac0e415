package preflight

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryPairMeetsOnce(t *testing.T) {
	for size := 2; size < 20; size++ {
		met := map[[2]int]bool{}
		for round := range size - 1 + size%2 {
			for rank := range size {
				if other := partner(rank, round, size); other != size {
					require.NotEqual(t, rank, other)
					require.Equal(t, rank, partner(other, round, size))
					met[[2]int{rank, other}] = true
				}
			}
		}
		require.Len(t, met, size*(size-1))
	}
}

func TestAStallIsNotASlowPath(t *testing.T) {
	for stalled := range 12 {
		calls := 0
		rate, err := bestRate(100*time.Millisecond, func(length int) (time.Duration, error) {
			took := time.Duration(max(0, length-128<<10)) * 8 // 1 Gbit/s, after a burst
			calls++
			if calls == stalled {
				took += time.Second
			}
			return took, nil
		})
		require.NoError(t, err)
		assert.InEpsilon(t, 1e9, rate, 0.02)
	}
}

func TestVerdicts(t *testing.T) {
	where := func(match func(from, to int) bool, change func(*Path)) func(*Report) {
		return func(r *Report) {
			for from, n := range r.Nodes {
				for i, p := range n.Paths {
					if match(from, p.To) {
						change(&n.Paths[i])
					}
				}
			}
		}
	}
	slow, cut, narrow := func(p *Path) { p.Rate /= 10 }, func(p *Path) { *p = Path{To: p.To, Error: "x"} }, func(p *Path) { p.Datagram = 1372 }
	touches := func(from, to int) bool { return from == 4 || to == 4 }
	for name, test := range map[string]struct {
		change func(*Report)
		expect Expectations
		want   []string
	}{
		"healthy":  {expect: Expectations{MTU: 1500, Rate: 9e8}},
		"a host":   {change: where(func(from, to int) bool { return from+to == 1 }, func(p *Path) { p.Rate, p.Datagram = 1e11, 8972 })},
		"a link":   {change: where(func(from, to int) bool { return from == 2 && to == 5 }, slow), want: []string{"slow-in-communication rank 2 (n2) to rank 5 (n5)"}},
		"a row":    {change: where(func(from, _ int) bool { return from == 3 }, slow), want: []string{"slow-in-communication rank 3 (n3)"}},
		"a column": {change: where(func(_, to int) bool { return to == 1 }, slow), want: []string{"slow-in-communication rank 1 (n1)"}},
		"cut off":  {change: where(touches, cut), want: []string{"unreachable rank 4 (n4)"}},
		"narrow":   {change: where(touches, narrow), want: []string{"narrow-path rank 4 (n4)"}},
		"no jumbo": {expect: Expectations{MTU: 9000}, want: []string{"narrow-path most paths"}},
		"all slow": {expect: Expectations{Rate: 2e9}, want: []string{"slow-in-communication most paths"}},
		"switch":   {change: func(r *Report) { r.Datagram = 1232 }, want: []string{"narrow-path a path to a switch, or one that was not tried"}},
		"nodes": {
			change: func(r *Report) { r.Nodes[2].Switches, r.Nodes[3].Buffer, r.Nodes[4].Buffer = 0, 65536, 65536 },
			want:   []string{"fallen-back rank 2 (n2)", "small-buffers ranks 3-4"},
		},
		"stock buffers": {change: func(r *Report) { r.Nodes[3].Buffer = 212992 }},
	} {
		r := &Report{Datagram: 1472}
		for from := range 6 {
			n := Node{Name: fmt.Sprint("n", from), Host: fmt.Sprint(max(from, 1)), Buffer: 4 << 20, Given: 1, Switches: 1}
			for to := range 6 {
				if to != from {
					n.Paths = append(n.Paths, Path{To: to, Datagram: 1472, Rate: 1e9})
				}
			}
			r.Nodes = append(r.Nodes, n)
		}
		if test.change != nil {
			test.change(r)
		}
		test.expect.Share = 0.5
		r.Judge(test.expect)
		var got []string
		for _, v := range r.Verdicts {
			got = append(got, fmt.Sprint(v.Kind, " ", v.Culprit))
		}
		assert.Equal(t, test.want, got, name)
	}
}

func TestWhetherALayoutGains(t *testing.T) {
	three := []Node{{Host: "a"}, {Host: "a"}, {Host: "b"}}
	for want, test := range map[string]struct {
		Gain
		nodes []Node
	}{
		"gains: sums are 1.60 times": {Gain{With: 160, Saving: 0.4}, three},
		"shared memory":              {Gain{With: 160, Saving: 0.4}, three[:2]},
		"two ranks":                  {Gain{With: 100}, three[1:]},
		"goes round the switch":      {Gain{With: 115}, three},
		"links are not the limit":    {Gain{With: 90, Saving: 0.4}, three},
	} {
		test.Without = 100
		test.judge(test.nodes)
		assert.Contains(t, test.Verdict, want)
		assert.Equal(t, want[:5] == "gains", test.Gains)
	}
}
