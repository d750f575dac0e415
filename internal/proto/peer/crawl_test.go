package peer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop"
)

func TestAHopCrawlsOnlyIfItIsBusySlowAndLossy(t *testing.T) {
	const tick = 100 * time.Millisecond
	for name, c := range map[string]struct {
		each   hop.Reading // tick
		crawls bool
	}{
		"nothing passes":  {hop.Reading{Busy: tick}, true},
		"policed":         {hop.Reading{Busy: tick, Delivered: 5, Resent: 3}, true},
		"slow but clean":  {hop.Reading{Busy: tick, Delivered: 5}, false},
		"lossy but quick": {hop.Reading{Busy: tick, Delivered: 100, Resent: 50}, false},
		"little to send":  {hop.Reading{Busy: tick / 4, Delivered: 1, Resent: 1}, false},
	} {
		var watch Crawl
		var r hop.Reading
		var longest time.Duration
		for now := tick; now < time.Minute; now += tick {
			r = hop.Reading{Busy: r.Busy + c.each.Busy, Delivered: r.Delivered + c.each.Delivered, Resent: r.Resent + c.each.Resent}
			longest = max(longest, watch.Observe(now, r, 0))
		}
		require.Equal(t, c.crawls, longest >= CrawlLimit, name)
	}
}

func TestTimeInWhichTheRankDidNotRunIsNoCrawl(t *testing.T) {
	require.Zero(t, new(Crawl).Observe(time.Minute, hop.Reading{Busy: time.Minute}, 0))
}
