package diagnosis

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/wire"
)

func TestAFarewellNamesTheCulprit(t *testing.T) {
	cards := []wire.Card{{Name: "a"}, {Name: "b"}, {Name: "c"}}
	abort, one := &wire.Fault{Cause: wire.Aborted, Origin: 2, Reason: "out of memory"}, []wire.Rank{1}
	hung := []faulttol.Verdict{{Kind: faulttol.HungInside, Culprit: "the link", Evidence: "stuck"}}
	fromAny := []wire.Call{{Signature: wire.Signature{Collective: wire.Recv, Type: wire.Int8, Count: 1}, Ranks: one}}
	for _, test := range []struct {
		End
		cause             wire.Cause
		culprit, evidence string
	}{
		{End{}, 0, "", ""},
		{End{Silent: one}, 0, "rank 1 (b)", "without Close"},
		{End{Fault: abort}, wire.Aborted, "rank 2 (c)", "operation 7: it aborted: out of memory"},
		{End{Fault: abort, Silent: one}, wire.Lost, "rank 1 (b)", "when rank 2 (c) gave up"},
		{End{Fault: abort, Verdicts: hung}, wire.Aborted, "the link", "stuck"},
		{End{Fault: &wire.Fault{Cause: wire.Lost, Ranks: one}, Verdicts: hung}, wire.Lost, "rank 1 (b)", "stopped answering"},
		{End{Fault: &wire.Fault{Cause: wire.Left, Ranks: one}}, wire.Left, "rank 1 (b)", "closed the group"},
		{End{Fault: &wire.Fault{Cause: wire.Late, Ranks: one}}, wire.Late, "rank 1 (b)", "had not made the call"},
		{End{Fault: &wire.Fault{Cause: wire.Late, Origin: 1, Calls: fromAny}}, wire.Late, "unknown", "no rank had answered the Recv of 1 int8 by rank 1 (b)"},
	} {
		test.Cards, test.Operation = cards, 7
		f := test.Farewell()
		require.Equal(t, []any{test.cause, test.culprit}, []any{f.Cause, f.Culprit})
		require.Contains(t, f.Evidence, test.evidence)
	}
}

func TestASmallBufferIsBlamedOnlyForACost(t *testing.T) {
	const stock = 212992
	overflows := uint32(0)
	round := func(in *Intake, megabits uint64, dropped uint32) string {
		in.Bytes += megabits * 1e6 / 8 / 2
		overflows += dropped
		r := &wire.Report{Span: time.Second / 2}
		in.Report(r)
		return bufferCost(r)
	}
	small := &Intake{Buffer: stock, Overflows: func() uint32 { return overflows }}
	require.Empty(t, round(small, 2000, 0), "eight ranks on links of 250 Mbit/s")
	require.Contains(t, round(small, 250, 100), "overflowed 100 times")
	require.Empty(t, round(small, 250, 2))
	require.Contains(t, round(small, 3000, 0), "takes in 3.0 Gbit/s")
	require.Empty(t, round(&Intake{Buffer: 4 << 20}, 80_000, 0))
}
