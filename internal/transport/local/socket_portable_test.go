//go:build !linux || portable

package local

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKilledOwnersFileIsReplaced(t *testing.T) {
	job := newName()
	killed, err := listen(job)
	require.NoError(t, err)
	killed.SetUnlinkOnClose(false)
	require.NoError(t, killed.Close())
	absent(t, job)

	post, err := Open(job, card)
	require.NoError(t, err)
	post.Close()
	require.NoFileExists(t, killed.Addr().String())
}

func TestDirectoryThatOthersCanEnterIsRefused(t *testing.T) {
	defer func(usual string) { parent = usual }(parent)
	parent = t.TempDir()
	addr, err := address("job")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(filepath.Dir(addr.Name), 0o755))
	_, err = Open("job", card)
	require.ErrorIs(t, err, errOtherUser)
	_, err = Find("job")
	require.ErrorContains(t, err, filepath.Dir(addr.Name)+" is not a directory that only this user can enter")
}
