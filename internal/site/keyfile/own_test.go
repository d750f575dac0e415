package keyfile

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/wire"
)

func ownIn(t *testing.T, dirs ...string) wire.Key {
	t.Helper()
	key, err := own(dirs...)
	require.NoError(t, err)
	require.Len(t, key, 64)
	return key
}

func firstName(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("braid-%d.key", os.Geteuid()))
}

func TestProcessesThatStartAtOnceMakeOneKey(t *testing.T) {
	for range 20 {
		dirs, keys := []string{t.TempDir(), t.TempDir()}, make([]wire.Key, 8)
		var all sync.WaitGroup
		for i := range keys {
			all.Go(func() { keys[i], _ = own(dirs...) })
		}
		all.Wait()
		for _, dir := range dirs {
			kept, err := Read(firstName(dir))
			require.NoError(t, err)
			for _, key := range keys {
				require.Equal(t, kept, key)
			}
			entries, _ := os.ReadDir(dir)
			require.Len(t, entries, 1)
		}
	}
}

func TestOwnKeyNeedsOnlyOneOfItsPlaces(t *testing.T) {
	a, b, missing := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "missing")
	key := ownIn(t, a, b)
	require.NotEqual(t, key, ownIn(t, t.TempDir()))
	for _, cleaned := range []string{a, b, a} {
		require.NoError(t, os.Remove(firstName(cleaned)))
		require.Equal(t, key, ownIn(t, a, b))
	}
	require.Equal(t, key, ownIn(t, missing, b))
	require.Equal(t, key, ownIn(t, a, t.TempDir()), "as in two containers of a pod")
	_, err := own(missing)
	require.ErrorContains(t, err, missing)
}

func TestOwnKeyIsNeverOneThatOthersMayKnow(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, path string) error{
		"readable":  func(_ *testing.T, path string) error { return os.Chmod(path, 0o640) },
		"cut short": func(_ *testing.T, path string) error { return os.Truncate(path, 0) },
		"another's": func(t *testing.T, path string) error {
			need.Root(t)
			return os.Chown(path, 61001, 61001)
		},
		"a link": func(t *testing.T, path string) error {
			require.NoError(t, os.Rename(path, path+".real"))
			return os.Symlink(path+".real", path)
		},
		"a pipe": func(t *testing.T, path string) error {
			require.NoError(t, os.Remove(path))
			return syscall.Mkfifo(path, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			old := ownIn(t, dir)
			require.NoError(t, spoil(t, firstName(dir)))
			key := ownIn(t, dir)
			require.NotEqual(t, old, key)
			require.Equal(t, key, ownIn(t, dir))
		})
	}
}
