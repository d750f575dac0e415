package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestJoiningDoesNotOverflowUplinks(t *testing.T) {
	require.Zero(t, newClinic(t, 128).overflows)
}

// Where jumbo frames do not get through, each peer gets a ladder of probes, and those for a few fill the outbox.
func TestSizingIsPacedWhenTheOutboxFills(t *testing.T) {
	const size = 40
	type burst struct {
		from *host
		at   time.Duration
	}
	s, peers := newShaped(t, fabricRate), map[burst]int{}
	carry := s.carry
	s.datagram, s.carry = wire.MaxDatagram, func(f flow, datagram []byte) {
		if len(datagram) <= fullDatagram {
			carry(f, datagram)
		} else if len(datagram) == wire.MaxDatagram {
			peers[burst{f.from, s.now}]++
		}
	}
	s.addRanks(size, size, []string{"leaf0"})
	require.True(t, s.run(time.Minute, func() bool { return !slices.Contains(s.groups, nil) }), "the job did not join")
	most := 0
	for _, n := range peers {
		most = max(most, n)
	}
	require.Equal(t, 16, most)
}

// Answers are slow among ranks that are short of CPU, and probes at their usual pace would take what is left of it.
func TestProbesSlowDownWithTheirAnswers(t *testing.T) {
	probesOfASilentRank := func(queue time.Duration) (n int) {
		const size = 4
		s := newShaped(t, fabricRate)
		s.addRanks(size, size, []string{"leaf0"})
		s.sum(1)
		for _, p := range s.pipes {
			p.foreign = queue
		}
		s.wait(20 * time.Second)
		s.setRate("3", "leaf0", 0)
		carry := s.carry
		s.carry = func(f flow, datagram []byte) {
			if f.to == s.hosts[3] {
				n++
			}
			carry(f, datagram)
		}
		s.wait(deadAfter - time.Second)
		return n
	}
	quick, slow := probesOfASilentRank(0), probesOfASilentRank(50*time.Millisecond)
	require.Positive(t, slow)
	require.Less(t, 2*slow, quick)
}
