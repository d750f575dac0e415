package compare

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLongNetworks(t *testing.T) {
	o := Options{Network: wan, Ranks: 4}
	assert.Equal(t, "star of 4 hosts 50ms apart, links of 400mbit, MTU 1500", o.layout().String())
	o = Options{Network: sites, Ranks: 8, Distance: Distance{RoundTrip: 130 * time.Millisecond}}
	assert.Equal(t, "two sites of 4 hosts joined by 100mbit and 130ms, links of 1gbit, MTU 1500", o.layout().String())
	assert.Equal(t, []int{0, 4, 1, 5, 2, 6, 3, 7}, o.layout().place(true))
	assert.InDelta(t, 130, o.layout().export().RoundTrip, 0)

	for want, o := range map[string]Options{
		"--round-trip is for": {Network: "star", Distance: Distance{RoundTrip: time.Second}},
		"--long-rate is for":  {Network: wan, Distance: Distance{LongRate: "1mbit"}},
		"between two sites":   {Network: sites, Ranks: 3},
	} {
		assert.ErrorContains(t, o.layout().checkDistance(), want)
	}
}

func TestOnALongPathThePeersLosePacketsToo(t *testing.T) {
	o := Options{Network: wan, Loss: 0.1, StockBuffers: true}
	all := o.withTwins([]*contender{{name: braidDirect}, {name: gloo}})
	var names []string
	medians := map[string]time.Duration{}
	for i, c := range all {
		names = append(names, c.name+c.variant.socketBuffer)
		medians[c.name] = time.Duration(i + 1)
	}
	assert.Equal(t, []string{"Braid direct", "Braid direct, lossy", "Braid direct, stock212992", "Gloo", "Gloo, lossy"}, names)

	var b strings.Builder
	writeRatios(&b, twinRatios(all), medians)
	assert.Regexp(t, `(?s)direct, lossy / Braid direct +0.50x.*stock / Braid direct +0.33x.*Gloo, lossy / Gloo +0.80x`, b.String())
}
