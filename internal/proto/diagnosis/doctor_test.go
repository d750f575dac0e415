package diagnosis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/wire"
)

const ms = time.Millisecond

const (
	hungAfter  = 5 * time.Second
	firstSpine = 0x100
	perLeaf    = 32
	tenSecs    = 20 // rounds
)

// A model makes up the reports of a job whose links are all full. They are noisy, some are lost, and now and then
// a party loses its CPU for a round.
type model struct {
	*Doctor
	random   *rand.Rand
	size     int
	switched bool
	ranks    []wire.Report
}

func newModel(size int, switched bool, seed uint64) *model {
	m := &model{Doctor: NewDoctor(0, size, hungAfter), random: rand.New(rand.NewPCG(seed, 8)), size: size, switched: switched}
	for r := range size {
		m.ranks = append(m.ranks, wire.Report{From: rankOf(r), Name: fmt.Sprint("gpu-", r)})
	}
	m.run(3, nil)
	return m
}

func rankOf(r int) wire.Party { return wire.Party{Rank: wire.Rank(r)} }

func leafOf(r int) wire.Party { return wire.Party{Switch: wire.Nonce(1 + r/perLeaf)} }

func (m *model) about(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.7 + 0.6*m.random.Float64()))
}

func (m *model) hop(to wire.Party, delay time.Duration) wire.HopReport {
	h := wire.HopReport{To: to, Packets: 1000, Resent: m.random.Uint32N(8), Busy: m.about(380 * ms), Delay: m.about(delay)}
	if m.random.IntN(20) == 0 {
		h.Packets, h.Resent, h.Busy, h.Delay = 100, 30, 500*ms, 100*ms
	}
	h.Floor = h.Delay * 3 / 4
	return h
}

// A fault changes a report, which came after so many rounds of it, and says whether it arrives.
type fault func(r *wire.Report, round int) bool

// run returns the first verdicts, if any come within the rounds.
func (m *model) run(rounds int, f fault) []faulttol.Verdict {
	for round := range rounds {
		for _, r := range m.reports() {
			r.Span, r.Buffer = 500*ms, 4<<20
			if (f == nil || f(&r, round)) && m.random.IntN(100) > 0 {
				m.Hear(&r)
			}
		}
		if verdicts := m.Judge(); len(verdicts) > 0 {
			return verdicts
		}
	}
	return nil
}

func (m *model) reports() (reports []wire.Report) {
	for i := range m.ranks {
		r, outside := &m.ranks[i], m.about(100*ms)
		r.Entered, r.Completed, r.Inside, r.Outside = r.Completed+3, r.Completed+2, r.Inside+500*ms-outside, r.Outside+outside
		r.Hops = nil
		if m.switched {
			r.Hops = append(r.Hops, m.hop(leafOf(i), 8*ms))
		}
		for j := 1; !m.switched && j < min(m.size, 8); j++ {
			r.Hops = append(r.Hops, m.hop(rankOf((i+j)%m.size), 8*ms))
		}
	}
	reports = slices.Clone(m.ranks)
	for first := 0; m.switched && first < m.size; first += perLeaf {
		leaf := wire.Report{From: leafOf(first), Name: fmt.Sprint("leaf", first/perLeaf), Partials: 9000, Declined: 90}
		for r := first; r < min(m.size, first+perLeaf); r++ {
			leaf.Hops = append(leaf.Hops, m.hop(rankOf(r), 16*ms))
		}
		for spine := range wire.Nonce(4) {
			leaf.Hops = append(leaf.Hops, m.hop(wire.Party{Switch: firstSpine + spine}, ms))
		}
		reports = append(reports, leaf)
	}
	return reports
}

// standing stops the job in operation 1001.
func standing(then fault) fault {
	return func(r *wire.Report, round int) bool {
		r.Entered, r.Completed, r.Still, r.Hops = 1001, 1000, time.Duration(round)*500*ms, nil
		return then(r, round)
	}
}

// throttled leaves the hops that are slow full, and the others waiting for them.
func throttled(slow func(from, to wire.Party) bool) fault {
	return func(r *wire.Report, _ int) bool {
		for i := range r.Hops {
			if h := &r.Hops[i]; slow(r.From, h.To) {
				h.Packets, h.Busy = 200, 500*ms
			} else {
				h.Packets, h.Busy, h.Floor = 200, h.Busy/5, h.Floor/10
			}
		}
		return true
	}
}

// outlasting is a slow rank whose like send a whole tensor in one round, and then wait three for it.
func outlasting(x wire.Party) fault {
	slow := throttled(func(from, _ wire.Party) bool { return from == x })
	return func(r *wire.Report, round int) bool {
		slow(r, round)
		if r.From.Switch == 0 && r.From != x && round%4 > 0 {
			r.Hops = nil
		}
		return true
	}
}

func stuckTo(x wire.Party, from func(wire.Party) bool, answers bool) fault {
	return standing(func(r *wire.Report, _ int) bool {
		if r.From != x && r.From.Switch == 0 && from(r.From) {
			r.Hops = []wire.HopReport{{To: x, Stuck: r.Still, Large: true, Answers: answers}}
		}
		return true
	})
}

// trickling leaves the hops to and from the first spine a tenth of their packets, each at so many times the usual cost.
// Every third round's few bursts get through unhindered.
func trickling(cost func(leaf wire.Party) time.Duration) fault {
	return func(r *wire.Report, round int) bool {
		for i := range r.Hops {
			if h := &r.Hops[i]; h.To.Switch == firstSpine {
				h.Packets, h.Resent, h.Busy = 100, 0, 38*ms
				if round%3 != 2 {
					h.Busy *= cost(r.From)
				}
			}
		}
		return true
	}
}

type ailment struct {
	name     string
	switched bool
	fault    fault
	kind     faulttol.Kind
	culprit  string
	evidence string
}

// ailments puts each at rank x.
func ailments(size, x int) []ailment {
	at, y := rankOf(x), (x+1)%size
	named := func(r int) string { return fmt.Sprintf("rank %d (gpu-%d)", r, r) }
	pair := fmt.Sprintf("the link between %s and %s", named(min(x, y)), named(max(x, y)))
	leaf := fmt.Sprint("switch leaf", x/perLeaf)
	here := func(p wire.Party, change func(*wire.Report, int)) fault {
		return func(r *wire.Report, round int) bool {
			if r.From == p {
				change(r, round)
			}
			return true
		}
	}
	anyone := func(wire.Party) bool { return true }
	return []ailment{
		{"absent", true, standing(here(at, func(r *wire.Report, _ int) { r.Entered-- })), faulttol.HungOutside, named(x), "started 1000 operations and others 1001"},
		{"in a Recv", true, standing(here(at, func(r *wire.Report, _ int) { r.Entered, r.Mailing = 1000, true })), faulttol.HungOutside, named(x), "Recv"},
		{"silent", true, standing(func(r *wire.Report, _ int) bool { return r.From != at }), faulttol.HungInside, named(x), "does not report"},
		{"deaf", false, stuckTo(at, anyone, false), faulttol.HungInside, named(x), "unacknowledged"},
		{"pair cut", false, stuckTo(at, func(p wire.Party) bool { return p == rankOf(y) }, false), faulttol.HungInside, pair, "unacknowledged"},
		{"black hole", false, stuckTo(at, anyone, true), faulttol.DropsLarge, named(x), "short probes are answered"},
		{"no clue", true, standing(func(*wire.Report, int) bool { return true }), faulttol.HungInside, "unknown", "no hop is stuck"},
		{"late", true, here(at, func(r *wire.Report, round int) {
			lost := time.Duration(round) * 250 * ms
			r.Inside, r.Outside = r.Inside-lost, r.Outside+lost
		}), faulttol.SlowOutside, named(x), "arriving last"},
		{"slow uplink", true, throttled(func(from, _ wire.Party) bool { return from == at }), faulttol.SlowInside, "the link between " + named(x) + " and " + leaf, "a packet"},
		{"slow uplink, busy alone", true, outlasting(at), faulttol.SlowInside, "the link between " + named(x) + " and " + leaf, "a packet"},
		{"slow cell", false, throttled(func(from, to wire.Party) bool { return from == at && to == rankOf(y) }), faulttol.SlowInside, pair, "a packet"},
		{"slow row", false, throttled(func(from, _ wire.Party) bool { return from == at }), faulttol.SlowInside, named(x), "as a sender: "},
		{"slow column", false, throttled(func(_, to wire.Party) bool { return to == at }), faulttol.SlowInside, named(x), "as a receiver: "},
		{"shunned uplink", true, here(leafOf(x), func(r *wire.Report, _ int) {
			h := &r.Hops[len(r.Hops)-4]
			h.Packets, h.Busy = 100, 500*ms
		}), faulttol.SlowInside, "the link between switch 0000000000000100 and " + leaf, "traffic avoids it"},
		{"uplink avoided so well that it idles", true, trickling(func(from wire.Party) time.Duration {
			if from == leafOf(x) {
				return 6
			}
			return 3
		}), faulttol.SlowInside, "the link between switch 0000000000000100 and " + leaf, "traffic avoids it"},
		{"lossy", true, here(at, func(r *wire.Report, _ int) { r.Hops[0].Resent = 100 }), faulttol.SlowInside, "the link between " + named(x) + " and " + leaf, "resent"},
		{"fallen back", false, here(at, func(r *wire.Report, _ int) { r.Absent = "192.0.2.1:7400" }), faulttol.FallenBack, named(x), "192.0.2.1:7400"},
		{"no slots", true, here(leafOf(x), func(r *wire.Report, _ int) { r.Declined = 5000 }), faulttol.OutOfSlots, leaf, "5000 of the last 9000"},
		{"narrow", false, here(at, func(r *wire.Report, _ int) { r.Narrow = &wire.Narrow{To: rankOf(y), Carried: 1472, Wanted: 8972} }), faulttol.NarrowPath, pair, "8972"},
		{"small buffer", true, here(at, func(r *wire.Report, _ int) { r.Buffer, r.Intake, r.Overflows = 208<<10, 9000, 50 }), faulttol.SmallBuffers, named(x), "208 KiB"},
		{"long queue", false, func(r *wire.Report, round int) bool {
			stuckTo(at, anyone, true)(r, round)
			for i := range r.Hops {
				r.Hops[i].Delay = 2 * time.Second
			}
			return true
		}, faulttol.SlowInside, named(x), "so slowly"},
	}
}

func TestEachAilmentIsFoundWithinTenSeconds(t *testing.T) {
	for _, size := range []int{8, 1024} {
		for i := range ailments(size, 0) {
			x := 1 + rand.New(rand.NewPCG(uint64(i), 1)).IntN(size-1)
			a := ailments(size, x)[i]
			t.Run(fmt.Sprint(a.name, " among ", size), func(t *testing.T) {
				verdicts := newModel(size, a.switched, uint64(i)).run(tenSecs, a.fault)
				require.Len(t, verdicts, 1)
				require.Equal(t, a.kind, verdicts[0].Kind)
				require.Equal(t, a.culprit, verdicts[0].Culprit)
				require.Contains(t, verdicts[0].Evidence, a.evidence)
			})
		}
	}
}

func TestNoVerdictInTenHealthyMinutes(t *testing.T) {
	for _, switched := range []bool{false, true} {
		require.Empty(t, newModel(8, switched, 1).run(1200, nil))
	}
}

func TestWhatOnlyLooksWrongHasNoVerdict(t *testing.T) {
	root := throttled(func(from, _ wire.Party) bool { return from == rankOf(3) })
	for name, f := range map[string]fault{
		"a Broadcast":  func(r *wire.Report, round int) bool { r.Lopsided = true; return root(r, round) },
		"all are idle": standing(func(r *wire.Report, _ int) bool { r.Entered = r.Completed; return true }),
		"the root of a long Gather is behind, and moving": standing(func(r *wire.Report, _ int) bool {
			if r.From == rankOf(3) {
				r.Entered, r.Completed, r.Still = 1000, 999, ms
			}
			return true
		}),
		"all are starved of CPU, and one more so": func(r *wire.Report, _ int) bool {
			for i := range r.Hops {
				h := &r.Hops[i]
				h.Packets, h.Resent, h.Busy, h.Floor = 100, 0, 450*ms, 20*ms
				if r.From == rankOf(3) {
					h.Packets, h.Busy, h.Floor = 25, 500*ms, 90*ms
				}
			}
			return true
		},
		"all send a few packets on a starved CPU, and one just enough to be judged": func(r *wire.Report, _ int) bool {
			for i := range r.Hops {
				h := &r.Hops[i]
				h.Packets, h.Resent, h.Busy, h.Floor = minPackets-1, 0, 400*ms, 40*ms
				if r.From == rankOf(3) {
					h.Packets++
				}
			}
			return true
		},
		"an uplink carries little, at the usual pace": trickling(func(wire.Party) time.Duration { return 1 }),
		"all uplinks of a leaf carry little": func(r *wire.Report, _ int) bool {
			for i := range r.Hops {
				if h := &r.Hops[i]; h.To.Switch >= firstSpine {
					h.Packets, h.Resent, h.Busy = 100, 0, 150*ms
				}
			}
			return true
		},
		"a switch is given up for five seconds": func(r *wire.Report, round int) bool {
			if round < 10 {
				r.Absent = "192.0.2.1:7400"
			}
			return true
		},
		"a rank's reports are lost": func(r *wire.Report, _ int) bool { return r.From != rankOf(3) },
		"a report names no rank":    func(r *wire.Report, _ int) bool { r.Hops[0].To = rankOf(8); return true },
	} {
		require.Empty(t, newModel(8, true, 1).run(60, f), name)
	}
}

func TestAJudgeThatHearsNobodyBlamesItself(t *testing.T) {
	verdicts := newModel(8, true, 1).run(tenSecs, standing(func(r *wire.Report, _ int) bool { return r.From == rankOf(0) }))
	require.Len(t, verdicts, 1)
	require.Equal(t, []string{"gpu-0"}, verdicts[0].Nodes)
}

func TestAVerdictEndsWithItsCause(t *testing.T) {
	m := newModel(8, true, 1)
	require.NotEmpty(t, m.run(tenSecs, throttled(func(from, _ wire.Party) bool { return from == rankOf(3) })))
	require.NotEmpty(t, m.run(1, nil), "one good round is no cure")
	for range slowOutOf {
		m.run(1, nil)
	}
	require.Empty(t, m.run(tenSecs, nil))
}

func TestUnlikeCallsBlameTheOddOneOut(t *testing.T) {
	sum := wire.Signature{Collective: wire.AllReduce, Type: wire.Int32, Op: wire.Sum, Count: 4}
	f := &wire.Fault{Cause: wire.Mismatched, Calls: []wire.Call{
		{Signature: wire.Signature{Collective: wire.Barrier, Type: wire.Uint8}, Ranks: []wire.Rank{1}}, {Signature: sum, Ranks: []wire.Rank{0, 2}},
	}}
	verdicts := Explain(f, []wire.Card{{Name: "a"}, {Name: "b"}, {Name: "c"}})
	require.Len(t, verdicts, 1)
	require.Equal(t, "unlike-calls: rank 1 (b): rank 1 called Barrier; ranks 0,2 called Sum on 4 int32", verdicts[0].String())
}

func TestTheSecondJudgeIsHeededWhileTheFirstIsSilent(t *testing.T) {
	var b Bulletin
	second := []faulttol.Verdict{{Kind: faulttol.HungInside, Culprit: "rank 0", Ranks: []int{0}, Nodes: []string{"a"}}}
	require.True(t, b.Post(0, 8, NewFindings(1, 0, 5, nil)))
	require.False(t, b.Post(0, 8, NewFindings(1, 0, 4, second)), "overtaken")
	require.False(t, b.Post(0, 8, NewFindings(1, 3, 9, second)), "no judge")
	require.True(t, b.Post(2*time.Second, 8, NewFindings(1, 7, 1, second)))
	require.Empty(t, b.Verdicts(2*time.Second))
	require.Equal(t, second, b.Verdicts(3*time.Second))
	require.Nil(t, b.Current(5*time.Second))
}
