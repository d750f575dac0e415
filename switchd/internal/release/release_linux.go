// Package release explains a refusal of eBPF by the kernel's version. It is never asked beforehand, since
// distributions add features to old kernels.
package release

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// A Version is one of Linux.
type Version struct{ Major, Minor int }

// Before 5.11 maps count against RLIMIT_MEMLOCK, and so even root is told that it lacks permission.
var chargesCgroup = Version{5, 11}

// Lacking reports whether err comes of a kernel that is older than the version that a feature needs.
func Lacking(err error, needs Version) bool { return running().explains(err, needs) }

func running() (v Version) {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad pointer
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &v.Major, &v.Minor)
	return v
}

func (v Version) explains(err error, needs Version) bool {
	switch {
	case errors.Is(err, unix.EPERM):
		return v.before(chargesCgroup)
	case errors.Is(err, unix.EINVAL): // for a flag or a helper that it does not know
		return v.before(needs)
	}
	return errors.Is(err, ebpf.ErrNotSupported)
}

func (v Version) before(other Version) bool {
	return v.Major < other.Major || v.Major == other.Major && v.Minor < other.Minor
}
