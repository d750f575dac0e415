package spelling

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNearest(t *testing.T) {
	known := []string{"NODE", "SWITCH", "TOPOLOGY", "TOPOLOGIES"}
	for typed, want := range map[string]string{
		"node": "NODE", "NOED": "NODE", "NOD": "NODE", "NODDE": "NODE", "MODE": "", "NODES": "", "DONE": "", "": "",
		"SWICH": "SWITCH", "SWATCH": "SWITCH", "SWISH": "",
		"TOPLOGI": "TOPOLOGY", "TOPOLOGIE": "TOPOLOGIES", "TYPLOGI": "",
	} {
		require.Equal(t, want, Nearest(typed, known), typed)
	}
}

func FuzzSlips(f *testing.F) {
	f.Add("switch", "swtich", byte('x'))
	f.Fuzz(func(t *testing.T, a, b string, added byte) {
		require.Equal(t, slips(a, b), slips(b, a))
		require.Equal(t, a == b, slips(a, b) == 0)
		require.Equal(t, 1, slips(a+b, a+string([]byte{added})+b))
	})
}
