//go:build !linux

package agent

import (
	"context"
	"errors"
	"io"
)

// Run fails, since there is no eBPF here.
func Run(context.Context, Config, func()) error { return errors.New("marking packets needs Linux") }

// List fails, since there are no cgroups here.
func List(io.Writer, Spool) error { return errors.New("cgroups need Linux") }
