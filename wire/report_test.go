package wire

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLongestReportFitsADatagram(t *testing.T) {
	long := strings.Repeat("x", 300)
	r := &Report{Name: long, Absent: long, Narrow: new(Narrow), Hops: make([]HopReport, 100)}
	require.LessOrEqual(t, len(AppendControl(nil, fromRank, r)), maxControl)
}

func TestTrimmedFindingsFitAndKeepTheGravest(t *testing.T) {
	long := strings.Repeat("x", 300)
	f := Finding{Kind: long, Culprit: long, Evidence: long, Nodes: slices.Repeat([]string{long}, 20)}
	for r := range Rank(200) {
		f.Ranks = append(f.Ranks, 2*r)
	}
	m := &Findings{Verdicts: slices.Repeat([]Finding{f}, 20)}
	m.Trim()
	require.Len(t, m.Verdicts, 1)
	require.LessOrEqual(t, len(AppendControl(nil, fromRank, m)), maxControl)
}
