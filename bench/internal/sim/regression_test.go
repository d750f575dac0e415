package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/steer"
)

// Each test here is a fault that a seed once found. They spell out their scenario, since a seed means
// something else whenever Generate changes; mutants_test.go shows that each fails without its fix.

const latency = 300 * time.Microsecond

func calm(ranks int) Scenario {
	return Scenario{
		Seed: 1, Ranks: ranks, Buffer: 1 << 20, Operations: 2, InFlight: 1,
		Geometry: collective.Geometry{Datagram: 104, Stripe: 3, Window: 8}, Weather: Weather{Latency: latency},
	}
}

// atEveryMoment plays a fault at each step of the exchange that follows its trigger.
func atEveryMoment(t *testing.T, s Scenario, f Fault) {
	for f.Delay = 0; f.Delay < 12*latency; f.Delay += latency / 2 {
		s.Faults = []Fault{f}
		counts, err := Run(s, nil)
		require.NoError(t, err, "%+v", f)
		require.Positive(t, counts["result checked"])
	}
}

func TestReplacementsStayWhenAMemberDiesDuringGrow(t *testing.T) {
	s := calm(3)
	s.Replacements = 2
	atEveryMoment(t, s, Fault{Kind: RankCrash, Ranks: []int{2}, After: 3 * s.Operations})
}

func TestReplacementsGetTheTableWhenTheOwnerGoesAfterAdmittingThem(t *testing.T) {
	s := calm(3)
	s.Replacements = 2
	atEveryMoment(t, s, Fault{Kind: RankClose, Ranks: []int{0}, After: 3 * s.Operations})
}

func TestRankWokenAfterTheTimeoutBlamesNobodyForBeingLate(t *testing.T) {
	s := calm(4)
	s.Replacements, s.Weather.Reorder = 1, 0.5
	for s.Seed = 70; s.Seed < 82; s.Seed++ { // about one seed in seven shows it
		atEveryMoment(t, s, Fault{Kind: RankFreeze, Ranks: []int{0}, After: 4 * s.Operations, For: 2 * timeout})
	}
}

func TestCutOffRankThatComesBackGetsNoOtherExcluded(t *testing.T) {
	s := calm(6)
	s.Weather.Loss = 0.15                        // so it has missed some peers for longer than others
	for s.Seed = 1300; s.Seed < 1400; s.Seed++ { // it is rare: `make mutants` checks that one of these shows it
		s.Faults = []Fault{{Kind: RankCut, Ranks: []int{2}, After: 2, For: deadAfter + 300*time.Millisecond}}
		counts, err := Run(s, nil)
		require.NoError(t, err)
		require.Zero(t, counts[misjudged], "seed %d", s.Seed)
	}
}

func TestRailCutWhileAnEpochIsSetUp(t *testing.T) {
	s := calm(2)
	s.Replacements, s.SecondRail = 2, true
	atEveryMoment(t, s, Fault{Kind: RailCut, Ranks: []int{0}, After: 2 * s.Operations, For: 2 * timeout})
}

func TestCutBetweenRanksThatDoNotWatchEachOtherIsFound(t *testing.T) {
	s := calm(12)
	s.Operations = 14 // so that each leads some
	for s.Switches = range 2 {
		s.Faults = []Fault{{Kind: PairCut, Ranks: []int{1, 7}, After: 12, For: 2 * timeout}, {Kind: SwitchCrash, After: 24}}[:1+s.Switches]
		counts, err := Run(s, nil)
		require.NoError(t, err)
		require.Positive(t, counts["error: lost"])
	}
}

// A link whose acknowledgements are lost is given up, and what it has delivered goes again by another spine. A slot
// that waits for a late rank then gets the same partial twice.
func TestAPartialThatASwitchGetsTwiceCountsOnce(t *testing.T) {
	const ms = time.Millisecond
	for link := range fabrics[1].Links {
		for late := 50 * ms; late < 800*ms; late += 25 * ms {
			s := calm(4)
			s.Fabric, s.Switches, s.Memory = fabrics[1], fabrics[1].Switches, 1<<20
			s.OnlySmallSums, s.Operations = true, 8
			s.Faults = []Fault{{Kind: LinkMute, Switch: link, After: 4, Delay: 40 * ms, For: timeout}}
			for rank, busy := range []time.Duration{time.Second, late, 0, late} {
				s.Faults = append(s.Faults, Fault{Kind: RankBusy, Ranks: []int{rank}, After: 4, For: busy})
			}
			_, err := Run(s, nil)
			require.NoError(t, err, "link %d, %v late", link, late)
		}
	}
}

// Results that have far to go on slow streams take longer to arrive than a dead rank takes to be found.
func TestARankThatClosesStaysForThoseThatStillReceive(t *testing.T) {
	counts, err := Run(Scenario{
		Seed: 8653, Ranks: 4, Switches: 2, Shards: []int{1, 1}, MTUs: []int{8972}, Memory: 256 << 10, Buffer: 8 << 20,
		Weather:    Weather{Latency: 150 * time.Millisecond, Jitter: 3 * time.Millisecond, Duplicate: 0.02, Reorder: 0.14257555522243714, Mark: 0.15557948827850493},
		Operations: 4, InFlight: 5, Long: &LongCall{Index: 1, Further: 0, Bytes: 3758615}, Places: []Place{{}, {Host: 2}, {Host: 1}, {}},
		Ways: &Ways{Transports: steer.SwitchTCP | steer.DirectTCP, ChangeOneIn: 10, Stretch: 1, Streams: 4, Buffer: 64 << 10, Policy: "rate 100mbit"},
	}, nil)
	require.NoError(t, err)
	require.Equal(t, 16, counts["result checked"])
}
