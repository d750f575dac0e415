package relay

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// A web is linked switches, a millisecond apart, with one rank of a job on each of the first.
type web struct {
	switches []*fixture
	ranks    []*rank
	options  []func(*Config)
	carries  func(from, to int, datagram []byte) bool
}

var (
	// Four leaves in two pods, each pod with two spines, under two cores.
	threeTiers = [][]int{{4, 5}, {4, 5}, {6, 7}, {6, 7}, {8}, {9}, {8}, {9}, {}, {}}
	// Three groups of a leaf and two spines.
	dragonfly = [][]int{{3, 4}, {5, 6}, {7, 8}, {5}, {7}, {}, {8}, {}, {}}
	ring      = [][]int{{1}, {2}, {3}, {4}, {0}}
)

func newWeb(t *testing.T, peers [][]int, ranks int, options ...func(*Config)) *web {
	w := &web{options: options, carries: func(int, int, []byte) bool { return true }}
	for _, own := range peers {
		w.add(t, own...)
	}
	for r := range ranks {
		w.ranks = append(w.ranks, w.switches[r].rank(7400, wire.Rank(r), ranks))
		w.ranks[r].attach()
	}
	w.wait(100 * ms)
	return w
}

func (w *web) add(t *testing.T, peers ...int) {
	place := func(cfg *Config) {
		cfg.Random = rand.New(rand.NewPCG(1, uint64(len(w.switches))))
		for _, peer := range peers {
			cfg.Peers = append(cfg.Peers, meshAddr(peer))
		}
	}
	w.switches = append(w.switches, newFixture(t, append(w.options, place)...))
}

func (w *web) wait(d time.Duration) {
	for range d / ms {
		for _, f := range w.switches {
			f.wait(ms)
		}
		for _, r := range w.ranks {
			if r.now%time.Second == 0 {
				r.poll(false)
			}
		}
		for from, f := range w.switches {
			for to, g := range w.switches {
				path := packet.Path{Remote: meshAddr(to)}
				for _, b := range f.inbox[path] {
					if w.carries(from, to, b) {
						g.Receive(g.now, packet.Path{Remote: meshAddr(from)}, b)
					}
				}
				delete(f.inbox, path)
			}
		}
		for _, f := range w.switches {
			f.flush()
		}
	}
}

func (w *web) merged(switches ...int) (n uint64) {
	for _, i := range switches {
		n += w.switches[i].Stats().Slots.Merged
	}
	return n
}

func (r *rank) announce(op wire.Operation) {
	to := wire.Everyone(r.request.Size)
	self := wire.Only(r.Rank)
	to.Remove(&self)
	l := label(wire.KindResult, r.Rank, to)
	l.Operation = op
	r.say(r.packet(l, byte(op)))
}

func TestEachTierMergesWithoutATimerAndAResultCrossesNoLinkTwice(t *testing.T) {
	w := newWeb(t, threeTiers, 4)
	for _, r := range w.ranks[1:] {
		r.contribute()
	}
	w.wait(5 * ms)
	require.Equal(t, []byte{0b1110}, w.ranks[0].payloads())
	require.Equal(t, uint64(1), w.merged(6, 7), "the far pod's two ranks meet in one of its spines")
	require.Equal(t, uint64(1), w.merged(0, 4, 5))

	crossed := map[[2]int]int{}
	w.carries = func(from, to int, b []byte) bool {
		if kind, _, _ := wire.Peek(b); kind == wire.KindResult {
			crossed[[2]int{from, to}]++
		}
		return true
	}
	w.ranks[0].announce(9)
	w.wait(5 * ms)
	for _, r := range w.ranks[1:] {
		require.Equal(t, []byte{9}, r.payloads())
	}
	for link, n := range crossed {
		require.Equal(t, 1, n, link)
	}
}

func TestRosterFollowsWhatCanBeReached(t *testing.T) {
	w := newWeb(t, ring, 3)
	served := func() int {
		w.wait(time.Second)
		w.ranks[0].poll(false)
		return w.ranks[0].roster().Ranks.Len()
	}
	var cut [][2]int
	w.carries = func(from, to int, _ []byte) bool { return !slices.Contains(cut, [2]int{from, to}) }
	require.Equal(t, 3, served())
	cut = append(cut, [2]int{2, 1})
	require.Equal(t, 3, served(), "the other way round")
	cut = append(cut, [2]int{3, 4})
	require.Equal(t, 2, served())
	cut = nil
	require.Equal(t, 3, served())
}

// Beyond 512 ranks a set has only a few runs, which the ranks of some leaves may exceed though those of all do not.
func TestRosterOfALargeJobHoldsEveryLeaf(t *testing.T) {
	const leaves, perLeaf = 32, 32
	w := newWeb(t, append(slices.Repeat([][]int{{leaves}}, leaves), nil), 0)
	for r := range wire.Rank(leaves * perLeaf) {
		w.ranks = append(w.ranks, w.switches[r/perLeaf].rank(7400, r, leaves*perLeaf))
		w.ranks[r].attach()
	}
	w.wait(100 * ms)
	for i, f := range w.switches {
		require.Equal(t, leaves*perLeaf, f.jobs.Sorted()[0].Roster.Count, "switch %d", i)
	}
}

// A new version would tell the ranks that a link was lost, and make them hasty to repair for a second.
func TestASwitchThatJoinsLeavesRostersAlone(t *testing.T) {
	w := newWeb(t, [][]int{{2}, {2}, {}}, 2)
	version := func() wire.Seq {
		w.ranks[0].poll(false)
		return w.ranks[0].roster().Version
	}
	leaf := w.switches[0]
	before, node := version(), leaf.fabric.Self
	for range 8 {
		w.add(t, 0, 1)
		w.wait(100 * ms)
	}
	require.Len(t, leaf.links.All(), 9)
	require.NotEqual(t, node, leaf.fabric.Self, "the graph was numbered anew")
	require.Equal(t, before, version())
}

// For a moment after a link has come or gone, a neighbour can believe in a way that a switch does not have.
func TestPacketWithNoWayOnGoesBack(t *testing.T) {
	w := newWeb(t, [][]int{{2, 3}, {2, 3}, {}, {}}, 2)
	w.carries = func(from, to int, b []byte) bool {
		m, _ := wire.ParseControl(b)
		_, flood := m.(*wire.Flood)
		return !flood && [2]int{min(from, to), max(from, to)} != [2]int{0, 2}
	}
	w.wait(time.Second)
	require.Len(t, w.switches[2].links.All(), 1)
	for op := range wire.Operation(2) { // one by each spine
		w.ranks[1].announce(op)
		w.wait(10 * ms)
		require.Equal(t, []byte{byte(op)}, w.ranks[0].payloads())
	}
	require.Positive(t, w.switches[2].Stats().Results)
}

// Links fail and return while most records are lost, so that switches disagree on the graph for long.
func TestNoPacketCirculatesWhileRoutesChange(t *testing.T) {
	var hops, arrived int
	for seed, peers := range [][][]int{ring, dragonfly, threeTiers, ring, dragonfly} {
		w, random := newWeb(t, peers, 3), rand.New(rand.NewPCG(uint64(seed), 1))
		type copyAt struct {
			op   wire.Operation
			rank wire.Rank
			at   int
		}
		limits, down := map[copyAt]uint8{}, [2]int{}
		w.carries = func(from, to int, b []byte) bool {
			var d wire.Data
			m, _ := wire.ParseControl(b)
			if _, flood := m.(*wire.Flood); flood && random.IntN(4) > 0 || down == [2]int{from, to} || down == [2]int{to, from} {
				return false
			} else if d.Parse(b) != nil {
				return true
			}
			hops++
			for r := range d.Ranks.All() {
				require.Less(t, d.HopLimit, limits[copyAt{d.Operation, r, from}], "every switch lowers the limit")
				limits[copyAt{d.Operation, r, to}] = max(limits[copyAt{d.Operation, r, to}], d.HopLimit)
			}
			return true
		}
		for op := range wire.Operation(250) {
			if from := random.IntN(len(peers)); op%40 == 0 && len(peers[from]) > 0 {
				down = [2]int{from, peers[from][0]}
			}
			for r := range wire.Rank(3) {
				limits[copyAt{op, r, int(op % 3)}] = route.Far
			}
			w.ranks[op%3].announce(op)
			w.wait(10 * ms)
			for _, r := range w.ranks {
				arrived += len(r.payloads())
			}
		}
		w.wait(time.Second)
		before := hops
		w.wait(time.Second)
		require.Equal(t, before, hops, "something is still on its way")
		require.Positive(t, slices.Max([]uint64{w.switches[0].links.Failures, w.switches[1].links.Failures, w.switches[3].links.Failures}))
	}
	require.Greater(t, arrived, 1000, "of 2,500: the rest met a switch that knew no way")
}
