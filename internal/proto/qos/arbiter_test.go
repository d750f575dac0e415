package qos

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// served returns each lane's part of what is sent while the same lanes always have packets.
func served(t *Tables, ready uint16, packet int) (parts [4]float64) {
	var a Arbiter
	for total := 0; total < 1<<26; {
		lane, bytes, _ := a.Next(t, ready)
		sent := min((bytes+packet-1)/packet, 44) * packet
		a.Charge(sent)
		parts[lane], total = parts[lane]+float64(sent)/(1<<26), total+sent
	}
	return parts
}

func TestArbiterGivesTheTablesShares(t *testing.T) {
	low := []Entry{{0, 20}, {1, 80}}
	for name, c := range map[string]struct {
		Tables
		ready  uint16
		packet int
		want   [4]float64
	}{
		"by weight":                     {Tables{Low: low}, 3, 1472, [4]float64{0.2, 0.8}},
		"alone, a lane has all":         {Tables{Low: low}, 1, 1472, [4]float64{1}},
		"weights below one packet":      {Tables{Low: []Entry{{0, 1}, {1, 3}}}, 3, 8972, [4]float64{0.25, 0.75}},
		"repeats add up, and 0 is none": {Tables{Low: []Entry{{0, 10}, {1, 10}, {2, 0}, {0, 20}}}, 7, 1472, [4]float64{0.75, 0.25}},
		"no high limit":                 {Tables{[]Entry{{2, 1}}, low, 255}, 7, 1024, [4]float64{2: 1}},
		"a high limit of one packet":    {Tables{[]Entry{{2, 50}}, low, 0}, 7, 1024, [4]float64{0.1, 0.4, 0.5}},
		"a high limit of 4 KiB":         {Tables{[]Entry{{2, 30}, {3, 10}}, low, 1}, 15, 1024, [4]float64{0.04, 0.16, 0.6, 0.2}},
		"the limit wastes nothing":      {Tables{[]Entry{{2, 50}}, low, 0}, 4, 1024, [4]float64{2: 1}},
	} {
		got := served(&c.Tables, c.ready, c.packet)
		require.InDeltaSlice(t, c.want[:], got[:], 0.005, name)
	}
}

func TestArbiterOutlivesItsTables(t *testing.T) {
	var a Arbiter
	a.Next(&Tables{Low: []Entry{{0, 1}, {0, 1}, {0, 1}, {5, 9}}}, 1<<5)
	lane, _, ok := a.Next(&Tables{Low: []Entry{{3, 1}}}, 1<<3|1<<5)
	require.Equal(t, []any{3, true}, []any{lane, ok})
	_, _, ok = a.Next(&Tables{Low: []Entry{{3, 1}}}, 1<<5)
	require.False(t, ok)
}
