package steer

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// dialled are Tunnels that carry once they have been sought so often.
type dialled struct{ after, sought int }

func (d *dialled) Seek(packet.Time, netip.AddrPort) { d.sought++ }
func (d *dialled) Carries(netip.AddrPort) bool      { return d.sought >= d.after }

func TestABlockedSwitchRestsUntilThereIsATunnel(t *testing.T) {
	const tick = time.Second
	for name, c := range map[string]struct {
		after, sought int
		next          packet.Time
	}{
		"one is dialled":     {3, 3, 3 * tick},
		"none can be":        {1000, 29, crawlRest},
		"it was in a tunnel": {0, 0, crawlRest},
	} {
		us, tunnels := uplinksTo(1), &dialled{after: c.after}
		us.cfg.Tunnels = tunnels
		u := us.Firsts()[0]
		attach(t, u, 7)
		news, err := u.Receive(0, &wire.Roster{Unknown: true, Blocked: true})
		require.NoError(t, err)
		require.Equal(t, PathChanged, news)
		for now := tick; now < 2*crawlRest; now += tick {
			u.WatchCrawl(now, 0)
		}
		require.Equal(t, []any{c.sought, c.next}, []any{tunnels.sought, u.Deadline(packet.Never)}, name)
	}
}
