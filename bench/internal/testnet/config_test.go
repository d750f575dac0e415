package testnet

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestValidate(t *testing.T) {
	for _, config := range []Config{Star(254, ""), Star(1, "1.5Gbit"), Clos(2, 4, 4, ClosRate)} {
		assert.NoError(t, config.Validate())
	}
	for want, config := range map[string]Config{
		"of 0 hosts":              Star(0, Unshaped),
		"at most 254":             Clos(2, 128, 1, Unshaped),
		"need a spine":            Clos(2, 1, 0, Unshaped),
		`"250" is not a rate`:     Star(2, "250"),
		`"250mbps" is not a rate`: Star(2, "250mbps"),
		`"0mbit" is not a rate`:   Star(2, "0mbit"),
		"between 576 and 65535":   {Leaves: 1, HostsPerLeaf: 1, MTU: 100},
		"only a star":             {Leaves: 2, HostsPerLeaf: 1, Spines: 1, SecondRail: true},
		"round trip of -1s":       WAN(2, Unshaped, -time.Second),
		`"none" is not a rate`:    Sites(2, Unshaped, Unshaped, RoundTrip),
		"can have long links":     {Leaves: 2, HostsPerLeaf: 1, Spines: 1, RoundTrip: RoundTrip},
		"at least 1280":           {Leaves: 1, HostsPerLeaf: 1, MTU: 1000, IPv6: true},
	} {
		assert.ErrorContains(t, config.Validate(), want)
	}
}

func TestMegabits(t *testing.T) {
	for rate, want := range map[string]float64{"500kbit": 0.5, "200mbit": 200, "1.5Gbit": 1500} {
		got, err := Megabits(rate)
		assert.NoError(t, err)
		assert.InDelta(t, want, got, 1e-9, rate)
	}
	_, err := Megabits(Unshaped)
	assert.Error(t, err)
}

func FuzzRate(f *testing.F) {
	f.Add("250mbit")
	f.Add("1mbit burst 1")
	f.Fuzz(func(t *testing.T, rate string) {
		if shaped(rate) && checkRate(rate) == nil {
			assert.True(t, strings.HasSuffix(strings.ToLower(rate), "bit"))
			assert.Len(t, strings.Fields(rate), 1)
		}
	})
}
