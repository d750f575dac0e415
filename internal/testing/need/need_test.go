package need

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

type outcome struct{ skipped, failed string }

func (*outcome) Helper()             {}
func (o *outcome) Skip(args ...any)  { o.skipped = fmt.Sprint(args...) }
func (o *outcome) Fatal(args ...any) { o.failed = fmt.Sprint(args...) }

func TestAMissingProgramSkipsOrFails(t *testing.T) {
	dir := t.TempDir()
	present := filepath.Join(dir, "bin", "present")
	require.NoError(t, os.Mkdir(filepath.Dir(present), 0o700))
	require.NoError(t, os.WriteFile(present, nil, 0o700))
	t.Setenv("PATH", filepath.Dir(present))
	t.Setenv("BRAID_PEERS", dir)

	for _, find := range []func(T, string) string{Program, Peer} {
		var found, lenient, strict outcome
		t.Setenv("TEST_NO_SKIP", "")
		find(&lenient, "absent")
		require.Contains(t, lenient.skipped, "needs absent")
		require.Empty(t, lenient.failed)

		t.Setenv("TEST_NO_SKIP", "1")
		find(&strict, "absent")
		require.Contains(t, strict.failed, "needs absent")
		require.Empty(t, strict.skipped)

		require.Equal(t, present, find(&found, "present"))
		require.Zero(t, found)
	}
}
