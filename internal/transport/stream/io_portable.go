//go:build !linux || portable

package stream

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

func receive(fd int, first, second []byte) (n int, errno unix.Errno) {
	n, err := unix.Readv(fd, [][]byte{first, second})
	errors.As(err, &errno)
	return n, errno
}

func transmit(fd int, parts [][]byte) (n int, errno unix.Errno) {
	n, err := unix.Writev(fd, parts)
	errors.As(err, &errno)
	return n, errno
}

// threadTime stands still, so the portable datapath keeps to one core.
func threadTime() time.Duration { return 0 }
