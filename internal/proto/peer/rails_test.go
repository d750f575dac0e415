package peer

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func threeRails(proved uint8) *railSet {
	s := &railSet{proved: proved}
	for i := range byte(3) {
		s.all = append(s.all, wire.Rail{Addr: netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, i, 1}), 7400), Datagram: 1472})
	}
	return s
}

func TestSilentRailsAreTriedEverMoreRarely(t *testing.T) {
	s := threeRails(0b010)
	var pauses []time.Duration
	for i := range 100 {
		require.Equal(t, i < eagerRounds, s.eager())
		now := s.nextAt
		untried, round := s.nextRound(now)
		require.Equal(t, []int{0b101, i}, []int{int(untried), round})
		pauses = append(pauses, s.nextAt-now)
	}
	require.Equal(t, []time.Duration{firstSweep, 2 * firstSweep, maxRailPause}, []time.Duration{pauses[0], pauses[1], pauses[99]})

	s.proved = 0b111
	untried, _ := s.nextRound(s.nextAt)
	require.Zero(t, untried)
	require.Equal(t, packet.Never, s.nextAt)
}

func TestTheNearestRailIsOneInUse(t *testing.T) {
	to := netip.MustParseAddr("198.18.1.200")
	require.Equal(t, 1, threeRails(0b111).nearest(to))
	require.Equal(t, 0, threeRails(0b101).nearest(to))
	require.Equal(t, 2, threeRails(0b100).nearest(to))
}
