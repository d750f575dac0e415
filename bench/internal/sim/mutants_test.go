//go:build mutants

package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// An edit breaks one line of the production code, in an overlay: the tree itself is never changed.
type edit struct{ file, old, new string }

func overlay(t *testing.T, edits ...edit) string {
	dir, replace := t.TempDir(), map[string]string{}
	for _, e := range edits {
		path, err := filepath.Abs(filepath.Join("../../..", e.file))
		require.NoError(t, err)
		broken := filepath.Join(dir, strings.ReplaceAll(e.file, "/", "-"))
		from := path
		if replace[path] != "" {
			from = broken
		}
		source, err := os.ReadFile(from)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(source), e.old), "%s no longer has %q once", e.file, e.old)
		require.NoError(t, os.WriteFile(broken, []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o600))
		replace[path] = broken
	}
	config, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), config, 0o600))
	return "-overlay=" + filepath.Join(dir, "overlay.json")
}

func TestCheckerNotices(t *testing.T) {
	const epochTest = "sender.Token == n.group.self.Token"
	for name, edits := range map[string][]edit{
		"no disjointness test at the leader": {{"internal/proto/collective/ledger.go", "} else if shared > 0 {", "} else if shared == n {"}},
		"each rank goes by its own ballot": {
			{"internal/proto/rank/setup.go", "op.Src, op.Dst = ballot, ballot", "op.Src, op.Dst = ballot, make([]byte, len(ballot))"},
			{"internal/proto/rank/setup.go", "s.confirmation.Dst).Sites()", "s.confirmation.Src).Sites()"},
		},
		"no epoch test":                         {{"internal/proto/rank/node.go", epochTest, "true"}},
		"no checksum":                           {{"wire/data.go", "return ErrChecksum", "_ = ErrChecksum"}},
		"any half is a majority":                {{"internal/proto/member/agreement.go", " && in(0)", ""}},
		"the source is written":                 {{"internal/proto/collective/receive.go", "if op.coded() {", "if op.sig.Collective == wire.AllReduce { clear(op.part(op.Src, d.Block, op.per)) }; if op.coded() {"}},
		"a Numbering accepts what has not come": {{"internal/proto/hop/ack/sharedruns.go", "come.mask&(1<<numbering.Packets-1)", "uint64(1<<numbering.Packets - 1)"}},
		"results dropped before all have them":  {{"internal/proto/collective/leader.go", "f.reduction.until = until", "f.reduction.until = (f.end + until) / 2"}},
		"results kept for ever":                 {{"internal/proto/collective/leader.go", "f.reduction.until = until", "f.reduction.until = until << 20"}},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := exec.Command("go", "run", overlay(t, edits...), "../../braid-sim", "--seeds", "2000").CombinedOutput()
			require.Error(t, err, "not noticed")
			found := regexp.MustCompile(`seed \d+: .{0,120}`).Find(out)
			require.NotNil(t, found, "%s", out)
			t.Logf("noticed by %s", found)
		})
	}
}

func TestUseOfABufferAfterReturnIsNoticed(t *testing.T) {
	for name, e := range map[string]edit{
		"a borrowed buffer outlives its call": {"internal/proto/collective/sender.go", "f.giveBack(f.missing)", ""},
		"only if it is encrypted":             {"internal/proto/collective/sender.go", "f.giveBack(f.missing)", "if s.Peers.At(f.leader).Hop.Seal == nil { f.giveBack(f.missing) }"},
		"only to be resent":                   {"internal/proto/collective/sender.go", "f.giveBack(f.missing)", "f.giveBackUnsent(f.missing)"},
	} {
		t.Run(name, func(t *testing.T) {
			unsent := []edit{
				{"internal/proto/packet/borrowed.go", "// Return gives", "func (b *Borrowed) Sent() bool { return b.by != nil && b.by.summed }\n// Return gives"},
				{"internal/proto/collective/sender.go", "// release is", `func (f *inFlight) giveBackUnsent(datagrams uint64) {
					for datagrams != 0 {
						if b := &f.borrowed[pop(&datagrams)]; !b.Sent() { b.Return() }
					}
				}
				// release is`},
			}
			out, _ := exec.Command("go", "run", overlay(t, append(unsent, e)...), "../../braid-sim", "--seeds", "2000").CombinedOutput()
			found := regexp.MustCompile(`seed \d+: .*a buffer was used after its call had returned`).Find(out)
			require.NotNil(t, found, "%s", out)
			t.Logf("noticed by %s", found)
		})
	}
}

func TestForgerFindsAMissingCheck(t *testing.T) {
	const test = "TestRanksSurviveForgedPackets"
	for name, e := range map[string]edit{
		"the epoch's terms":  {"internal/proto/collective/grids.go", "d.Operation != 0 ||", "true ||"},
		"a message's number": {"internal/proto/collective/messages.go", "wire.KindPartial && op != nil && ", "wire.KindPartial && "},
	} {
		t.Run(name, func(t *testing.T) {
			out, _ := exec.Command("go", "test", "-vet=off", overlay(t, e), ".", "-run", test, "-forged", "600").CombinedOutput()
			require.Contains(t, string(out), "--- FAIL: "+test)
			t.Logf("noticed by %s", regexp.MustCompile(`seed \d+`).Find(out))
		})
	}
}

// These share one build, in which the environment says which of them is at work.
func TestAimedTestsNotice(t *testing.T) {
	const (
		on      = "packet.Mutant()"
		touched = "a buffer was used after its call had returned"
		stuck   = `error without a cause|did not finish|Cause:4 .* Ranks:\[\]` // the last is a timeout with nobody late
	)
	mutants := map[string]struct {
		edit
		test, says string
	}{
		"a delegate's width": {
			edit{"internal/proto/collective/receive.go", "e.Queue.Entered()); !ok", "e.Queue.Entered()); !ok && !" + on},
			"TestDelegateDropsPartialsOfAWidthThatTheEpochLacks", "Not equal|panic",
		},
		"a result's label": {
			edit{"internal/proto/collective/receive.go", "op.sig || !op.cutLike(d)", "op.sig || !op.cutLike(d) && !" + on},
			"TestResultsOfAnotherCutChangeNothing", "wrong result",
		},
		"a coded partial counts twice": {
			edit{"internal/proto/collective/leader.go", "if r.coded() {", "if r.coded() && " + on + " { l.Kernels.Fold(r.sig, r.sums[block].Payload, values, wide, first); first = false }; if r.coded() {"},
			"TestCodedSumsUnderLoss", "wrong result",
		},
		"a coded sum lacks its leader": {
			edit{"internal/proto/collective/coder.go", "c.Kernels.Of(op.sig).Merge(sum, c.own(op, s))", "if !" + on + " { c.Kernels.Of(op.sig).Merge(sum, c.own(op, s)) }"},
			"TestCodedSumsUnderLoss", "wrong result",
		},
		"an average feeds back too little": {
			edit{"internal/proto/collective/coder.go", "op.sig.Op == wire.Avg {", "op.sig.Op == wire.Avg && !" + on + " {"},
			"TestCodedSumsUnderLoss", "is not what its result lacks",
		},
		"a transfer's frame counts twice": {
			edit{"internal/proto/collective/transfer.go", "!op.arrived.note(d.Rank, d.Block)", "!op.arrived.note(d.Rank, d.Block) && !" + on},
			"TestStreamsMayEndAtAnyByte", "wrong result|" + stuck,
		},
		"a later offer overtakes": {
			edit{"internal/proto/collective/messages.go", "c.unmatched = append(c.unmatched, o)",
				"c.unmatched = append(c.unmatched, o); if " + on + " { slices.Reverse(c.unmatched) }"},
			"TestMessagesFindTheirRecvs", "wrong result|" + stuck,
		},
		"a Recv takes any tag": {
			edit{"internal/proto/collective/matching.go", "== wire.AnyTag ||", "== wire.AnyTag || " + on + " ||"},
			"TestMessagesFindTheirRecvs", "wrong result|" + stuck,
		},
		"lengths are not compared": {
			edit{"internal/proto/collective/transfer.go", "!op.Parts.agreed()", "!op.Parts.agreed() && !" + on},
			"TestUnlikeLengthsAreFound", "blames the wrong ranks|a part of another length|" + stuck,
		},
		"no checksum on a stream": {
			edit{"internal/proto/hop/streams/reader.go", "r.crc != r.preamble.CRC", "r.crc != r.preamble.CRC && !" + on},
			"TestStreamsMayEndAtAnyByte", "wrong result",
		},
		"no resend after a stream is lost": {
			edit{"internal/proto/hop/streams.go", "o.h.Send(f)", "if !" + on + " { o.h.Send(f) }"},
			"TestStreamsMayEndAtAnyByte", stuck,
		},
		"a lost stream keeps its frame": {
			edit{"internal/proto/hop/streams/reader.go", "r.frame.Release()", "if !" + on + " { r.frame.Release() }"},
			"TestStreamsMayEndAtAnyByte", "still holds",
		},
		"a Way is followed early": {
			edit{"internal/proto/steer/split.go", "s.advice.Push(", "if way, ok := wayOf(advice.Proposal); ok && " + on + " { s.Ways.adopt(way) }; s.advice.Push("},
			"TestAnyWaysGiveTheRightResults", stuck,
		},
		"a placed result is not given back": {
			edit{"internal/proto/collective/receive.go", "return e.sender.borrow(f, 0,",
				"if " + on + " { return e.Pool.Borrow(&head.Label, f.op.target(f.leader, head.Block), new(packet.Borrowed)) }; return e.sender.borrow(f, 0,"},
			"TestCallMayFailWhileStreamsUseItsTensor", touched,
		},
		"a failed message's buffer is not given back": {
			edit{"internal/proto/collective/messages.go", "op.line = nil\n\t\top.handles.takeBackAll()", "op.line = nil; if !" + on + " { op.handles.takeBackAll() }"},
			"TestMessageMayFailWhileStreamsUseItsBuffer", touched,
		},
		"a frame that is half written is not copied": {
			edit{"internal/proto/packet/borrowed.go", "f.backing = f.pool.Copy(", "if Mutant() && f.Kind == wire.KindPartial { return }; f.backing = f.pool.Copy("},
			"TestCallMayFailWhileStreamsUseItsTensor", touched,
		},
	}
	edits := []edit{{"internal/proto/packet/borrowed.go", "// Borrowed is", `import "os"
		func Mutant(name string) bool { return os.Getenv("MUTANT") == name }
		// Borrowed is`}}
	edits = append(edits, edit{"internal/proto/collective/coder.go", "/kernel\"", "/kernel\"; \"github.com/braid-collectives/braid/internal/proto/packet\""})
	for name, m := range mutants {
		m.new = strings.ReplaceAll(m.new, "Mutant()", "Mutant("+strconv.Quote(name)+")")
		edits = append(edits, m.edit)
	}
	binary := filepath.Join(t.TempDir(), "sim.test")
	out, err := exec.Command("go", "test", "-c", "-vet=off", "-o", binary, overlay(t, edits...), ".").CombinedOutput()
	require.NoError(t, err, "%s", out)
	for name, m := range mutants {
		t.Run(name, func(t *testing.T) {
			t.Setenv("MUTANT", name)
			out, _ := exec.Command(binary, "-test.run", m.test).CombinedOutput()
			require.Regexp(t, m.says, string(out))
			t.Logf("noticed by %s", regexp.MustCompile("("+m.says+").{0,100}").Find(out))
		})
	}
}

func TestSmallSumsNeedPromises(t *testing.T) {
	const test = "TestSmallSumsKeepTheirBitsWhenTheSwitchFails"
	for _, e := range []edit{
		{"internal/proto/collective/short.go", "d.Short && d.Switch && f.direct&(1<<datagram) != 0", "false"},
		{"internal/proto/collective/repair.go", "r == nil || r.number != m.Operation", "true || r.number != m.Operation"},
	} {
		out, _ := exec.Command("go", "test", overlay(t, e), "-run", test, ".").CombinedOutput()
		require.Contains(t, string(out), "--- FAIL: "+test, e.old)
	}
}

func TestRegressionsFailWithoutTheirFix(t *testing.T) {
	for test, edits := range map[string][]edit{
		"TestReplacementsStayWhenAMemberDiesDuringGrow": {
			{"internal/proto/rank/group.go", "n.Replacement && n.Joined != nil", "false"},
		},
		"TestReplacementsGetTheTableWhenTheOwnerGoesAfterAdmittingThem": {{"internal/proto/rank/timers.go", "\tg.inviteNewcomers()", ""}},
		"TestRankWokenAfterTheTimeoutBlamesNobodyForBeingLate": {
			{"internal/proto/member/watch.go", "late > time.Second", "late < 0"},
			{"internal/proto/member/timeout.go", "|| over && allAnswered", "|| over"},
			{"internal/proto/member/detector.go", "p.silence += d.tick", "p.silence += d.deadAfter / 4"},
		},
		"TestAPartialThatASwitchGetsTwiceCountsOnce": {
			{"aggregator/table.go", "e.seen.Shared(&label.Ranks) == n", "false"},
			{"aggregator/table.go", "e.label.Ranks.Shared(&label.Ranks) > 0 || ", ""},
		},
		"TestRailCutWhileAnEpochIsSetUp": {{"internal/proto/peer/rails.go", "!p.set.cfg.View.Detector.Suspect(p.rank) && (", "("}},
		"TestCutBetweenRanksThatDoNotWatchEachOtherIsFound": {
			{"internal/proto/peer/peer.go", "p.set.cfg.View.Detector.Asked(now, p.rank)", ""}, {"internal/proto/rank/timers.go", "g.peers.At(r).Hop.Stalled()", "false"},
		},
		"TestCutOffRankThatComesBackGetsNoOtherExcluded": {{"internal/proto/member/watch.go", "d.Shaky(f.Origin) &&", "false &&"}},
		"TestLeaderWaitsForTheValuesThatItGaveTheSwitch": {{"internal/proto/collective/reduction.go", " && r.short.mayFinish(datagram, r.ranks)", ""}},
		"TestProbesSlowDownWithTheirAnswers":             {{"internal/proto/peer/peer.go", "now < p.probedAt+p.set.patience()", "false"}},
	} {
		t.Run(test, func(t *testing.T) {
			out, _ := exec.Command("go", "test", overlay(t, edits...), "-run", test, ".").CombinedOutput()
			require.Contains(t, string(out), "--- FAIL: "+test)
		})
	}
}
