package congestion

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const ms = time.Millisecond

type path struct {
	Window
	now time.Duration
}

// rounds runs so many round trips with a full window, and returns its size.
func (p *path) rounds(n int, rtt time.Duration) int {
	for range n {
		p.Filled()
		p.now += rtt
		p.Delivered(p.now, p.now-rtt, rtt, p.Size())
	}
	return p.Size()
}

func TestWindowDoublesOnlyWhileFull(t *testing.T) {
	var p path
	p.Delivered(0, 0, ms, 1)
	require.Equal(t, 16, p.Size())
	require.Equal(t, 64, p.rounds(2, ms))
	p.Filled()
	p.Delivered(p.now, p.now-ms, ms, 1)
	require.Equal(t, 64, p.Size(), "a packet of the round before ends no round")
	require.Equal(t, maxWindow, p.rounds(20, ms))
}

func TestWindowIsNotFooledByTheEmptyQueueAfterAPause(t *testing.T) {
	var p path
	require.Equal(t, 128, p.rounds(3, ms))
	p.Delivered(p.now+MaxTarget, p.now-ms, ms+MaxTarget, 1) // the end of a burst
	p.now += time.Second
	require.Equal(t, 128+windowStep, p.rounds(1, ms))
}

func TestWindowShrinksOnceForLossesOfOneFlight(t *testing.T) {
	var p path
	require.Equal(t, 128, p.rounds(3, ms))
	p.Congested(p.now, p.now-ms)
	p.Congested(p.now+1, p.now-ms)
	require.Equal(t, 89, p.Size())
	require.Equal(t, 89+2*windowStep, p.rounds(2, ms))
	for range 20 {
		p.now += ms
		p.Congested(p.now, p.now-ms)
	}
	require.Equal(t, minWindow, p.Size())
}

// through runs round trips over a link that sends ten packets a millisecond, behind a queue of others'
// packets. It returns the mean time for which the window's own packets queued, over the later half.
func (p *path) through(span, base, foreign time.Duration) time.Duration {
	var sum, rounds time.Duration
	for end := p.now + span; p.now < end; {
		own := max(0, time.Duration(p.Size())*ms/10-base)
		p.rounds(1, base+foreign+own)
		if p.now > end-span/2 {
			sum, rounds = sum+own, rounds+1
		}
	}
	return sum / rounds
}

func TestWindowYieldsToItsOwnQueue(t *testing.T) {
	var p path
	p.rounds(3, ms)
	require.Equal(t, 256, p.rounds(1, ms+MaxTarget/2))
	require.Equal(t, 260, p.rounds(1, ms+MaxTarget))
	require.Equal(t, 195, p.rounds(1, 2*(ms+MaxTarget)))
	require.InDelta(t, MaxTarget, p.through(2*time.Second, ms, 0), float64(ms))
}

func TestWindowMatchesAForeignQueueUntilItIsGone(t *testing.T) {
	var p path
	p.through(time.Second, ms, 0)
	require.InDelta(t, 30*ms, p.through(20*time.Second, ms, 30*ms), float64(5*ms))
	require.InDelta(t, MaxTarget, p.through(10*time.Second, ms, 0), float64(ms))
}

func TestLoneWindowSeesAForeignQueueThatIsJustUnderItsTarget(t *testing.T) {
	p := path{Window: Window{Target: MaxTarget / 2, Downlink: true}}
	p.through(time.Second, ms, 0)
	require.Greater(t, p.through(4*time.Second, ms, MaxTarget*7/8), MaxTarget/2)
}

func TestWindowLearnsALongerRoute(t *testing.T) {
	var p path
	p.through(time.Second, ms, 0)
	p.through(2*baseLife, 50*ms, 0)
	require.Equal(t, 50*ms, p.Base())
	require.InDelta(t, MaxTarget, p.through(10*time.Second, 50*ms, 0), float64(ms))
}

func TestRoundTrip(t *testing.T) {
	var r RoundTrip
	require.Equal(t, 20*ms, r.Timeout())
	r.Observe(8 * ms)
	require.Equal(t, []time.Duration{24 * ms, 9 * ms}, []time.Duration{r.Timeout(), r.Overdue()})
	for range 100 {
		r.Observe(8 * ms)
	}
	require.Equal(t, 9*ms, r.Timeout())
	r.Observe(16 * ms)
	require.Greater(t, r.Timeout(), 16*ms)
}
