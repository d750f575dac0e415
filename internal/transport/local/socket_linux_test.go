//go:build !portable

package local

import (
	"io"
	"net"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/testing/need"
)

// asNobody calls f on a thread with another effective user, which ends with it.
func asNobody(t *testing.T, f func() error) {
	done := make(chan error)
	var errno unix.Errno
	go func() {
		runtime.LockOSThread()
		if _, _, errno = unix.RawSyscall(unix.SYS_SETRESUID, ^uintptr(0), 65534, ^uintptr(0)); errno != 0 {
			done <- errno
			return
		}
		done <- f()
	}()
	err := <-done
	if errno != 0 {
		need.Lacking(t, "acting as another user needs root: ", errno)
	}
	require.NoError(t, err)
}

func TestOtherUsersAreKeptApart(t *testing.T) {
	need.Root(t) // nobody can act as nobody too, and is then no other user
	job := newName()
	addr := address(job)
	var theirs net.Listener
	asNobody(t, func() (err error) { theirs, err = net.ListenUnix("unix", addr); return err })
	_, err := Find(job)
	require.ErrorIs(t, err, errOtherUser)
	require.NoError(t, theirs.Close())

	post, err := Open(job, card)
	require.NoError(t, err)
	defer post.Close()
	var c net.Conn
	asNobody(t, func() (err error) { c, err = net.DialUnix("unix", nil, addr); return err })
	told, err := io.ReadAll(c)
	require.NoError(t, err)
	require.Empty(t, told)
	require.NoError(t, c.Close())
}
