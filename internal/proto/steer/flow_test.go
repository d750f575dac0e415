package steer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// sendAll sends 1 GiB in pieces, eight at a time, and returns the share that each Way has carried.
func sendAll(f *Flow, epoch Way, rate func(Way) float64) map[Way]float64 {
	const piece, pieces, inFlight = 128 << 10, 8192, 8
	type send struct {
		way   Way
		began time.Duration
	}
	var sends []send
	shares, now := map[Way]float64{}, f.endedAt
	for range pieces {
		for len(sends) < inFlight {
			sends = append(sends, send{f.Begin(epoch, piece), now})
		}
		s := sends[0]
		sends = sends[1:]
		now += time.Duration(piece / rate(s.way) * float64(time.Second))
		f.End(now, s.began, s.way, piece)
		shares[s.way] += 1.0 / pieces
	}
	return shares
}

func TestFlowFindsTheQuickerCarrier(t *testing.T) {
	for _, streamed := range []bool{true, false} {
		rate := func(w Way) float64 {
			if w.Size > 0 && w.Streamed == streamed {
				return gigabyte
			}
			return gigabyte / 2
		}
		f := NewFlow(AllTransports, runBytes)
		sendAll(f, Way{}, rate)
		require.Greater(t, sendAll(f, Way{}, rate)[Way{Size: MaxSize, Route: Route{Streamed: streamed, Direct: true}}], 0.95)
	}
}

func TestFlowFollowsTheEpochOnASlowPath(t *testing.T) {
	for _, epoch := range []Way{{}, {Size: 4, Route: Route{Streamed: true}}} {
		shares := sendAll(NewFlow(AllTransports, runBytes), epoch, func(Way) float64 { return 250e6 / 8 })
		epoch.Direct = true
		require.Equal(t, map[Way]float64{epoch: 1}, shares)
	}
}

func TestFlowKeepsToItsTransports(t *testing.T) {
	for transports, frames := range map[Transports]bool{0: false, SwitchUDP: false, DirectUDP | SwitchTCP: true} {
		framed := false
		for way := range sendAll(NewFlow(transports, runBytes), Way{}, func(Way) float64 { return gigabyte }) {
			require.False(t, way.Streamed)
			framed = framed || way.Size > 0
		}
		require.Equal(t, frames, framed)
	}
}
