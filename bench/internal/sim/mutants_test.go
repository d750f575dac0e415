//go:build mutants

package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
		"no disjointness test at the switch": {
			{"aggregator/table.go", "e.seen.Shared(&label.Ranks) == n", "false"},
			{"aggregator/table.go", "e.label.Ranks.Shared(&label.Ranks) > 0 || ", ""},
		},
		"no epoch test":                         {{"internal/proto/rank/node.go", epochTest, "true"}},
		"no checksum":                           {{"wire/data.go", "return ErrChecksum", "_ = ErrChecksum"}},
		"any half is a majority":                {{"internal/proto/member/agreement.go", " && in(0)", ""}},
		"the source is written":                 {{"internal/proto/rank/collector.go", "f.callIn(covered)", "f.callIn(covered); if op.sig.Collective == wire.AllReduce { clear(op.part(op.Src, d.Block, op.per)) }"}},
		"a Numbering accepts what has not come": {{"internal/proto/hop/numbering.go", "come.mask & (1<<numbering.Packets - 1)", "uint64(1<<numbering.Packets - 1)"}},
		"results dropped before all have them":  {{"internal/proto/rank/collector.go", ".end+window <= f.end", ".end+window/2 <= f.end"}},
		"results kept for ever":                 {{"internal/proto/rank/collector.go", ".end+window <= f.end", ".end+window<<20 <= f.end"}},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := exec.Command("go", "run", overlay(t, edits...), "../../braid-sim", "--seeds", "20000").CombinedOutput()
			require.Error(t, err, "not noticed")
			found := regexp.MustCompile(`seed \d+: .{0,120}`).Find(out)
			require.NotNil(t, found, "%s", out)
			t.Logf("noticed by %s", found)
		})
	}
}

func TestUseOfABufferAfterReturnIsNoticed(t *testing.T) {
	for name, e := range map[string]edit{
		"a loan outlives its call": {"internal/proto/rank/loans.go", "f.callIn(f.missing)", ""},
		"only if it is encrypted":  {"internal/proto/rank/loans.go", "f.callIn(f.missing)", "if !g.node.Encrypt { f.callIn(f.missing) }"},
		"only to be resent":        {"internal/proto/rank/loans.go", "f.callIn(f.missing)", "f.callInUnsent(f.missing)"},
	} {
		t.Run(name, func(t *testing.T) {
			unsent := []edit{
				{"internal/proto/packet/loan.go", "// Return ends", "func (l *Loan) Sent() bool { return l.to != nil && l.to.summed }\n// Return ends"},
				{"internal/proto/rank/loans.go", "// endLoans is", `func (f *flight) callInUnsent(datagrams uint64) {
					for datagrams != 0 {
						if loan := &f.loans[pop(&datagrams)]; !loan.Sent() { loan.Return() }
					}
				}
				// endLoans is`},
			}
			out, _ := exec.Command("go", "run", overlay(t, append(unsent, e)...), "../../braid-sim", "--seeds", "20000").CombinedOutput()
			found := regexp.MustCompile(`seed \d+: .*a buffer was used after its call had returned`).Find(out)
			require.NotNil(t, found, "%s", out)
			t.Logf("noticed by %s", found)
		})
	}
}

func TestForgerFindsAMissingCheck(t *testing.T) {
	const test = "TestRanksSurviveForgedPackets"
	for name, e := range map[string]edit{
		"a delegate's width": {"internal/proto/rank/delegate.go", "!g.fitsLayout(d)", "false"},
		"a result's label":   {"internal/proto/rank/collector.go", "int(d.Width) != op.width", "false"},
		"the epoch's terms":  {"internal/proto/rank/vet.go", "d.Operation != 0 ||", "true ||"},
		"a message's number": {"internal/proto/rank/mail.go", "i >= wire.Operation(m.announced) || ", ""},
	} {
		t.Run(name, func(t *testing.T) {
			out, _ := exec.Command("go", "test", "-vet=off", overlay(t, e), ".", "-run", test, "-forged", "600").CombinedOutput()
			require.Contains(t, string(out), "--- FAIL: "+test)
			t.Logf("noticed by %s", regexp.MustCompile(`seed \d+`).Find(out))
		})
	}
}

func TestSmallSumsNeedPromises(t *testing.T) {
	const test = "TestSmallSumsKeepTheirBitsWhenTheSwitchFails"
	for _, e := range []edit{
		{"internal/proto/rank/short.go", "d.Switch && f.direct&(1<<datagram) != 0", "false"},
		{"internal/proto/rank/repair.go", "g.serveCopies(from, m, f); ", ""},
	} {
		out, _ := exec.Command("go", "test", overlay(t, e), "-run", test, ".").CombinedOutput()
		require.Contains(t, string(out), "--- FAIL: "+test, e.old)
	}
}

func TestRegressionsFailWithoutTheirFix(t *testing.T) {
	for test, edits := range map[string][]edit{
		"TestReplacementsStayWhenAMemberDiesDuringGrow": {
			{"internal/proto/rank/setup.go", "!g.node.Replacement || g.node.Joined == nil", "true"},
		},
		"TestReplacementsGetTheTableWhenTheOwnerGoesAfterAdmittingThem": {{"internal/proto/rank/health.go", "g.inviteNewcomers()", ""}},
		"TestRankWokenAfterTheTimeoutBlamesNobodyForBeingLate": {
			{"internal/proto/rank/health.go", "stopped > time.Second", "stopped < 0"},
			{"internal/proto/rank/health.go", "|| over && len(unheard) == 0", "|| over"},
			{"internal/proto/member/detector.go", "p.silence += d.tick", "p.silence += d.deadAfter / 4"},
		},
		"TestRailCutWhileAnEpochIsSetUp": {{"internal/proto/rank/ways.go", "!g.detector.Suspect(r) && (", "("}},
		"TestCutBetweenRanksThatDoNotWatchEachOtherIsFound": {
			{"internal/proto/rank/repair.go", "g.detector.Asked(now, to)", ""}, {"internal/proto/rank/health.go", "g.peers[r].hop.Stalled()", "false"},
		},
		"TestCutOffRankThatComesBackGetsNoOtherExcluded": {{"internal/proto/rank/health.go", "g.detector.Shaky(f.Origin) &&", "false &&"}},
		"TestLeaderWaitsForTheValuesThatItGaveTheSwitch": {{"internal/proto/rank/leader.go", " && g.mayFinish(l, i)", ""}},
		"TestProbesSlowDownWithTheirAnswers":             {{"internal/proto/rank/peers.go", "now < p.probedAt+g.patience()", "false"}},
	} {
		t.Run(test, func(t *testing.T) {
			out, _ := exec.Command("go", "test", overlay(t, edits...), "-run", test, ".").CombinedOutput()
			require.Contains(t, string(out), "--- FAIL: "+test)
		})
	}
}
