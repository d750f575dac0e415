//go:build !linux || portable

package local

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// parent is not TMPDIR, which may differ between ranks, and be longer than a socket's name may.
var parent = "/tmp"

// address is a file in a directory that only this user can enter.
func address(job string) (*net.UnixAddr, error) {
	dir := filepath.Join(parent, fmt.Sprint("braid-", os.Geteuid()))
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	var s unix.Stat_t
	if err := unix.Lstat(dir, &s); err != nil {
		return nil, err
	}
	if int(s.Uid) != os.Geteuid() || s.Mode&(unix.S_IFMT|0o077) != unix.S_IFDIR {
		return nil, notPrivate(dir)
	}
	return &net.UnixAddr{Net: "unix", Name: filepath.Join(dir, hashed(job))}, nil
}

type notPrivate string

func (dir notPrivate) Error() string {
	return string(dir) + " is not a directory that only this user can enter: remove it, or set BRAID_RENDEZVOUS"
}

func (notPrivate) Unwrap() error { return errOtherUser }

// listen replaces the file of an owner that was killed. A lock on the directory keeps two from doing so at once.
func listen(job string) (*net.UnixListener, error) {
	addr, err := address(job)
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(filepath.Dir(addr.Name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, err
	}
	if c, err := dial(job); err == nil {
		_ = c.Close()
	} else if errors.Is(err, unix.ECONNREFUSED) {
		_ = os.Remove(addr.Name)
	}
	return net.ListenUnix("unix", addr)
}

func dial(job string) (*net.UnixConn, error) {
	addr, err := address(job)
	if err != nil {
		return nil, err
	}
	return net.DialUnix("unix", nil, addr)
}

// SameUser holds for whoever reaches a job's socket: nobody else can enter its directory.
func SameUser(*net.UnixConn) bool { return true }
