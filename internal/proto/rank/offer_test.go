package rank

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/steer"
)

// combine does what operation 0 does.
func combine(a, b offer) offer {
	x, y := a.encode(), b.encode()
	for i := 0; i < len(x); i += 4 {
		if int32(binary.LittleEndian.Uint32(y[i:])) < int32(binary.LittleEndian.Uint32(x[i:])) {
			copy(x[i:i+4], y[i:])
		}
	}
	return x.decode()
}

func TestOffersCombineIntoWhatAllRanksCanDo(t *testing.T) {
	rich := offer{
		datagram: 8972, minStripes: 4, transports: steer.AllTransports, memory: true, allSwitched: true, anySwitched: true, poolNICs: 2, poolName: 7,
	}
	poor := offer{datagram: 1472, minStripes: 32, transports: steer.DirectTCP, divided: true}
	require.Equal(t, rich, combine(rich, rich))
	want := poor
	want.anySwitched = true
	require.Equal(t, want, combine(rich, poor))
}

func TestAPoolCountsOnlyIfAllRanksHaveTheSame(t *testing.T) {
	pool := offer{poolNICs: 4, poolName: 7}
	require.Equal(t, 2, combine(pool, offer{poolNICs: 2, poolName: 7}).poolNICs)
	require.Zero(t, combine(pool, offer{poolNICs: 4, poolName: 8}).poolNICs)
}
