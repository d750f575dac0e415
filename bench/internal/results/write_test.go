package results

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyResultsReplaceAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.json")
	run := func(results ...Comparison) string {
		o, err := Open(path)
		require.NoError(t, err)
		for _, c := range results {
			require.NoError(t, o.Write(c))
		}
		require.NoError(t, o.Close())
		text, _ := os.ReadFile(path)
		return string(text)
	}
	run()
	assert.NoFileExists(t, path)
	first := run(Comparison{Format: strings.Repeat("long", 100)})
	assert.JSONEq(t, first, run())
	assert.NotContains(t, run(Comparison{Format: Format}), "long")
}

func TestOpenFindsWhatCannotBeWritten(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{dir: "is a directory", dir + "/absent/a": "no such file", "/dev/full": "no space left"} {
		_, err := Open(path)
		assert.ErrorContains(t, err, want)
	}
}
