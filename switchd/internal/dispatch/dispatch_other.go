//go:build !linux

package dispatch

import "errors"

// EBPF needs Linux.
func EBPF([]int) error { return errors.ErrUnsupported }

// Classic needs Linux.
func Classic([]int) error { return errors.ErrUnsupported }
