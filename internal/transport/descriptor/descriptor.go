// Package descriptor tells when a process has run out of file descriptors.
//
// Much that opens a file takes a failure for an answer: a name that cannot be looked up is not found, and a socket
// that cannot be dialled is not there. So what goes wrong for want of a descriptor seldom says so by itself.
package descriptor

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A ShortageError means that the process, or the whole machine, can open too few descriptors.
type ShortageError struct {
	errno unix.Errno
	limit uint64
}

func (e *ShortageError) Error() string {
	if e.errno == unix.ENFILE {
		return "this machine has run out of file descriptors (too many open files): raise fs.file-max"
	}
	return fmt.Sprintf("this process has run out of file descriptors (too many open files, for a limit of %d): raise `ulimit -n`, or close some", e.limit)
}

func (e *ShortageError) Unwrap() error { return e.errno }

// Shortage returns a *ShortageError if err came of a want of descriptors, and otherwise nil.
func Shortage(err error) error {
	errno, _ := errors.AsType[unix.Errno](err)
	if errno != unix.EMFILE && errno != unix.ENFILE {
		return nil
	}
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it only fills in the message
	return &ShortageError{errno, limit.Cur}
}

// counting keeps callers of Spare from using up each other's descriptors.
var counting sync.Mutex

// Spare returns a *ShortageError unless n more descriptors can be opened now.
func Spare(n int) error {
	counting.Lock()
	defer counting.Unlock()
	for range n {
		fd, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return Shortage(err)
		}
		defer func() { _ = unix.Close(fd) }()
	}
	return nil
}

// Explain adds to an error that descriptors have run out, if it came of that, or if none can be opened now.
func Explain(err error) error {
	if _, said := errors.AsType[*ShortageError](err); said || err == nil {
		return err
	}
	shortage := Shortage(err)
	if shortage == nil {
		shortage = Spare(1)
	}
	if shortage == nil {
		return err
	}
	return fmt.Errorf("%w; %w", err, shortage)
}
