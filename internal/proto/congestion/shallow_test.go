package congestion

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// keepFull keeps a Shallow's bound in flight for a second, and returns the last round trip. The link takes so long for each packet.
func keepFull(s *Shallow, w *Window, now *time.Duration, each time.Duration) (rtt time.Duration) {
	for end := *now + time.Second; *now < end; {
		n := s.Size(w)
		rtt = max(w.Floor(), time.Duration(n)*each)
		*now += rtt
		s.Filled()
		s.Delivered(*now, n)
	}
	return rtt
}

func TestShallowFillsALinkOfAnyRateWithAShortQueue(t *testing.T) {
	s, w, now := Shallow{}, Window{base: 100 * time.Microsecond}, time.Duration(0)
	for _, each := range []time.Duration{50 * time.Microsecond, 120 * time.Nanosecond, 200 * time.Nanosecond, 400 * time.Nanosecond} {
		require.InDelta(t, time.Millisecond, keepFull(&s, &w, &now, each)-w.base, float64(200*time.Microsecond), "%v for each packet", each)
	}
}

func TestShallowKeepsItsRateWhileThereIsLittleToSend(t *testing.T) {
	s, w, now := Shallow{}, Window{base: 100 * time.Microsecond}, time.Duration(0)
	keepFull(&s, &w, &now, time.Microsecond)
	before := s.Size(&w)
	for range 100 {
		now += 100 * time.Millisecond
		s.Delivered(now, 1)
	}
	require.InEpsilon(t, before, s.Size(&w), 0.25)
}

func TestShallowDoesNotStarveBehindAForeignQueue(t *testing.T) {
	s, w, now := Shallow{}, Window{base: 100 * time.Microsecond, foreign: 20 * time.Millisecond}, time.Duration(0)
	require.Greater(t, keepFull(&s, &w, &now, 50*time.Microsecond), w.Floor(), "it has a queue of its own")
}
