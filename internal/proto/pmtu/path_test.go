package pmtu

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

const (
	jumbo   = wire.MaxDatagram
	timeout = 20 * time.Millisecond
)

// probe plays the rounds that are due on a path with the given MTU, and returns how many there were.
func probe(p *Path, now time.Duration, mtu int) (rounds int) {
	for id, lengths := p.Probes(now, jumbo, timeout); lengths != nil; id, lengths = p.Probes(now, jumbo, timeout) {
		rounds++
		for _, length := range lengths {
			if length <= mtu {
				p.Answered(now, id, length)
			}
		}
	}
	return rounds
}

func loseFlights(p *Path, now time.Duration, n int) {
	for i := range time.Duration(n) {
		p.Lost(now+i+1, now+i, 8000)
	}
}

func TestAPathThatDeliversIsNotProbed(t *testing.T) {
	p := NewPath(jumbo)
	for now := range time.Duration(10) {
		loseFlights(&p, 10*now, 1)
		p.Lost(10*now+1, 10*now, 8000) // of the same flight
		require.Zero(t, probe(&p, 10*now+2, jumbo))
		p.Delivered(8000)
	}
}

func TestShortPacketsDoNotVouchForLongOnes(t *testing.T) {
	p := NewPath(jumbo)
	loseFlights(&p, 0, 1)
	p.Delivered(1000)
	loseFlights(&p, 10, 1)
	probe(&p, 20, 1480)
	require.Equal(t, []int{1472, jumbo}, []int{p.Limit(), p.Fell()})
}

func TestLossAloneDoesNotLowerTheLimit(t *testing.T) {
	p := NewPath(jumbo)
	loseFlights(&p, 0, 5)
	for now := time.Second; now < 2*time.Second; now += timeout {
		require.Equal(t, 1, probe(&p, now, -1), "nothing is answered")
	}
	require.Equal(t, 1, probe(&p, 2*time.Second, jumbo))
	require.Equal(t, jumbo, p.Limit())
}

func TestANarrowPathIsTriedEverMoreRarely(t *testing.T) {
	p, searches := NewPath(0), 0
	for now := time.Duration(0); now < 5*time.Minute; now += 50 * time.Millisecond {
		searches += probe(&p, now, 2016) / maxMisses
	}
	require.Equal(t, []int{1996, 0, 16}, []int{p.Limit(), p.Fell(), searches})
	probe(&p, 5*time.Minute+lastPause, jumbo)
	require.Equal(t, jumbo, p.Limit())
}

func TestAnswersToAnEarlierSearchAreIgnored(t *testing.T) {
	p := NewPath(0)
	probe(&p, 0, 1472)
	id, _ := p.Probes(time.Second, jumbo, timeout)
	p.Answered(time.Second, id-1, jumbo)
	require.Equal(t, 1472, p.Limit())
}

func TestARoundCountsOnceThoughItIsAnsweredOnEveryRail(t *testing.T) {
	p := NewPath(1472)
	round, _ := p.Probes(0, jumbo, timeout)
	for range wire.MaxRails {
		require.False(t, p.Answered(0, round, 0))
	}
	require.Equal(t, []int{maxMisses - 1, 1472}, []int{probe(&p, 0, 1472), p.Limit()})
}

func TestRoundsThatLeftBeforeAnyAnswerCountAsOne(t *testing.T) {
	s := Search{Top: 1472}
	for range 2 * maxMisses {
		s.Lengths()
	}
	for range 2 * maxMisses {
		s.Answered(0)
	}
	require.False(t, s.Done())
	require.Contains(t, s.Lengths(), 1392)
}
