package marker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACgroupTooDeepToMarkIsAnError(t *testing.T) {
	root, deepest := t.TempDir(), strings.Repeat("a/", maxDepth-1)+"b"
	require.NoError(t, os.MkdirAll(filepath.Join(root, deepest, "c"), 0o700))
	found, err := Cgroups(root, []string{"absent", deepest + "/*", filepath.Join(root, deepest)})
	require.ErrorContains(t, err, `b/c" lies more than 16 levels down`)
	require.Len(t, found, 1)
	require.Equal(t, deepest, found[0].Path)
}
