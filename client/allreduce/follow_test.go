package allreduce

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/transport/udp"
)

func TestANameIsLookedUpOftenOnlyJustAfterASwitchIsLost(t *testing.T) {
	now := time.Now()
	n := &followedName{name: name{endpoint: udp.Endpoint{Addrs: make([]netip.AddrPort, 2)}}, since: now, at: now}
	lookUps := func(during time.Duration, used int) (count int) {
		for end := now.Add(during); now.Before(end); now = now.Add(followEvery) {
			if n.due(now, used, restingLookUp) {
				n.at = now
				count++
			}
		}
		return count
	}
	require.InDelta(t, 10, lookUps(10*time.Minute, 2), 1)
	require.Equal(t, 5, lookUps(5*time.Second, 1))
	n.endpoint.Addrs = n.endpoint.Addrs[:1] // the name drops the lost switch before it has the new one
	require.Greater(t, lookUps(30*time.Second, 1), 3)
	lookUps(10*time.Minute, 1)
	require.InDelta(t, 10, lookUps(10*time.Minute, 1), 1)
}
