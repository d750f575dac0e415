//go:build linux

package main

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// The name does not end in .c, which the go command accepts only with cgo.
//
//go:embed add.c.txt
var source string

// A peer is the C loop, in a process of its own that times itself, so that it pays for no cgo call.
type peer struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	answers  *bufio.Reader
}

func startPeer(cc, dir string, memory *os.File) (*peer, error) {
	program := filepath.Join(dir, "add")
	compile := exec.Command(cc, "-O3", "-march=native", "-o", program, "-x", "c", "-")
	compile.Stdin = strings.NewReader(source)
	if out, err := compile.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compile the C loop: %w\n%s", err, out)
	}
	cmd := exec.Command(program, strconv.Itoa(mapped), strconv.Itoa(srcOffset))
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{memory}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, fmt.Errorf("connect to the C loop: %w", err)
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the C loop: %w", err)
	}
	return &peer{cmd, in, bufio.NewReader(out)}, nil
}

func (p *peer) time(w workload) (time.Duration, error) {
	if _, err := fmt.Fprintln(p.requests, w.bytes, w.blocks, w.passes()); err != nil {
		return 0, fmt.Errorf("ask the C loop: %w", err)
	}
	var ns int64
	if _, err := fmt.Fscanln(p.answers, &ns); err != nil {
		return 0, fmt.Errorf("read the C loop's time: %w", err)
	}
	return time.Duration(ns), nil
}

func (p *peer) close() error { return errors.Join(p.requests.Close(), p.cmd.Wait()) }
