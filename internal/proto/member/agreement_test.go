package member

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

type letter struct {
	from, to wire.Rank
	vote     *wire.Vote
}

// A council is the ranks of a job, and the votes that are on their way.
type council struct {
	ranks []*Agreement
	mail  []letter
}

func newCouncil(size int) *council {
	c := new(council)
	for r := range wire.Rank(size) {
		c.ranks = append(c.ranks, NewAgreement(r, size, func(to wire.Rank, v *wire.Vote) { c.mail = append(c.mail, letter{r, to, v}) }))
	}
	return c
}

// step delivers the votes now on their way that are for the given ranks, and loses the others.
func (c *council) step(to ...wire.Rank) {
	mail := c.mail
	c.mail = nil
	for _, l := range mail {
		if slices.Contains(to, l.to) {
			c.ranks[l.to].Receive(l.from, l.vote)
		}
	}
}

func (c *council) settle(among ...wire.Rank) {
	for len(c.mail) > 0 {
		c.step(among...)
	}
}

func TestAnyTwoQuorumsMeet(t *testing.T) {
	for size := 1; size <= 8; size++ {
		quorum := func(set uint) bool { return quorum(size, func(r wire.Rank) bool { return set>>r&1 != 0 }) }
		for set := range uint(1) << size {
			require.NotEqual(t, quorum(set), quorum(^set), "exactly one side of %b goes on", set)
			require.True(t, 2*bits.OnesCount(set) >= size || !quorum(set))
		}
	}
	require.True(t, quorum(2, func(r wire.Rank) bool { return r == 0 }))
}

func TestProposalWaitsForEverySurvivor(t *testing.T) {
	c := newCouncil(4)
	c.ranks[0].Propose(&wire.Decision{Gone: []wire.Rank{3}})
	c.settle(0, 1)
	require.Nil(t, c.ranks[0].Decided())
	second := &wire.Decision{Gone: []wire.Rank{2, 3}}
	c.ranks[0].Propose(second)
	c.settle(0, 1)
	require.Same(t, second, c.ranks[1].Decided())
}

func TestMinorityDecidesNothing(t *testing.T) {
	c := newCouncil(4)
	for range 5 {
		c.ranks[2].Propose(&wire.Decision{Gone: []wire.Rank{0, 1}})
		c.settle(2, 3)
	}
	require.Nil(t, c.ranks[2].Decided())
}

func TestSuccessorFinishesADeadProposersDecision(t *testing.T) {
	c, first := newCouncil(3), &wire.Decision{Epoch: 1}
	c.ranks[0].Propose(first)
	c.step(1, 2) // Prepare
	c.step(0)    // Promise
	c.step(2)    // Accept
	c.step(0)    // Accepted
	c.step()     // Decided
	require.Same(t, first, c.ranks[0].Decided())
	c.ranks[1].Propose(&wire.Decision{Epoch: 2, Gone: []wire.Rank{0}})
	c.settle(1, 2)
	require.Same(t, first, c.ranks[1].Decided())
}

func TestProposerLearnsTheDecisionFromARankThatKnowsIt(t *testing.T) {
	c, first := newCouncil(3), &wire.Decision{Epoch: 1, Gone: []wire.Rank{2}}
	c.ranks[0].Propose(first)
	for range 4 {
		c.step(0, 1)
	}
	c.step(2) // only the excluded rank hears the decision, and then the proposer dies
	c.ranks[1].Propose(&wire.Decision{Epoch: 2, Gone: []wire.Rank{0}})
	c.settle(1, 2)
	require.Same(t, first, c.ranks[1].Decided())
}

func TestRivalsAgreeWhateverTheNetworkDoes(t *testing.T) {
	decidedInChaos, winners := 0, map[wire.Epoch]bool{}
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := 1 + random.IntN(6)
		c, everyone := newCouncil(size), []wire.Rank{0, 1, 2, 3, 4, 5}[:size]
		propose := func(r wire.Rank) { // each would go on with a bare majority
			gone := slices.Concat(everyone[r:], everyone[:r])[size/2+1:]
			c.ranks[r].Propose(&wire.Decision{Epoch: wire.Epoch(r), Gone: slices.Sorted(slices.Values(gone))})
		}
		c.chaos(random, propose)
		if slices.ContainsFunc(c.ranks, func(a *Agreement) bool { return a.Decided() != nil }) {
			decidedInChaos++
		}
		for range 50 {
			for _, r := range everyone {
				propose(r)
			}
			c.settle(everyone...)
		}
		for _, a := range c.ranks {
			require.NotNil(t, a.Decided(), "seed %d", seed)
			require.Same(t, c.ranks[0].Decided(), a.Decided(), "seed %d", seed)
		}
		winners[c.ranks[0].Decided().Epoch] = true
	}
	require.Greater(t, decidedInChaos, 500)
	require.Len(t, winners, 6)
}

// chaos loses, repeats and reorders votes. It loses every Decided, so that rivals go on after a decision.
func (c *council) chaos(random *rand.Rand, propose func(wire.Rank)) {
	loss := random.Float64() / 2
	for range 400 {
		if len(c.mail) == 0 || random.IntN(8) == 0 {
			propose(wire.Rank(random.IntN(len(c.ranks))))
			continue
		}
		i := random.IntN(len(c.mail))
		l := c.mail[i]
		if random.IntN(5) > 0 {
			c.mail = slices.Delete(c.mail, i, i+1)
		}
		if random.Float64() >= loss && l.vote.Phase != wire.Decided {
			c.ranks[l.to].Receive(l.from, l.vote)
		}
	}
}
