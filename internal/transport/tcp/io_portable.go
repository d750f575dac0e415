//go:build !linux || portable

package tcp

import (
	"errors"

	"golang.org/x/sys/unix"
)

func receive(fd int, b []byte) (n int, errno unix.Errno) {
	n, err := unix.Read(fd, b)
	errors.As(err, &errno)
	return n, errno
}

func transmit(fd int, parts [][]byte) (n int, errno unix.Errno) {
	n, err := unix.Writev(fd, parts)
	errors.As(err, &errno)
	return n, errno
}
