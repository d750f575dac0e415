package wire

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLongestFarewellAndWaitFit(t *testing.T) {
	long := strings.Repeat("x", 300)
	var ranks []Rank
	for r := range Rank(200) {
		ranks = append(ranks, 2*r)
	}
	f := &Farewell{Name: long, Tenant: long, Culprit: long, Evidence: long, Ranks: ranks, Nodes: slices.Repeat([]string{long}, 20)}
	require.LessOrEqual(t, len(AppendControl(nil, fromRank, f)), maxControl)

	for _, name := range []string{"", long[:100], long} {
		datagram := testKey.AppendHandshake(nil, Handshake{Message: &Wait{Job: name, Node: name, Size: 400, Missing: ranks, Words: long}})
		require.LessOrEqual(t, len(datagram), MinDatagram)
		_, err := ParseHandshake(datagram)
		require.NoError(t, err)
	}
}
