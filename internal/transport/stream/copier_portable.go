//go:build !linux || portable

package stream

import "golang.org/x/sys/unix"

// A copier can do nothing without splice.
type copier struct{}

func (*copier) send(int, []byte, uint64, []byte) (sent int, errno unix.Errno, ok bool) {
	return 0, 0, false
}

func (*copier) close() {}
