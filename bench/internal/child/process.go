// Package child runs, watches and measures processes that must not outlive this one.
package child

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A Process is a child that has been started.
type Process struct {
	Name string

	cmd    *exec.Cmd
	done   chan struct{}
	err    error // written before done is closed
	stderr tail  // likewise
}

// Start runs cmd in a process group of its own, so that Ctrl-C reaches only the parent, which ends its
// children in order. If cmd has no Stderr, the end of what it writes there goes into its error.
func Start(name string, cmd *exec.Cmd) (*Process, error) {
	p := &Process{Name: name, cmd: cmd, done: make(chan struct{})}
	shown := cmd.Stderr != nil
	if shown {
		cmd.Stderr = io.MultiWriter(&p.stderr, cmd.Stderr)
	} else {
		cmd.Stderr = &p.stderr
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 5 * time.Second // a grandchild may hold the pipes open
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	go func() {
		defer close(p.done)
		if err := cmd.Wait(); err != nil && shown {
			p.err = fmt.Errorf("%s: %w", name, err)
		} else if err != nil {
			p.err = fmt.Errorf("%s: %w%s", name, err, p.stderr.indented())
		}
	}()
	return p, nil
}

// PID names the process for as long as it runs.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended and all of its output has been delivered.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end, and returns an error unless it succeeded.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Running returns an error if the process has ended, however it did.
func (p *Process) Running() error {
	select {
	case <-p.done:
		return errors.Join(fmt.Errorf("%s ended by itself", p.Name), p.err)
	default:
		return nil
	}
}

// LastWords waits for the process to end, and returns the end of what it wrote to stderr.
func (p *Process) LastWords() string {
	<-p.done
	return string(p.stderr.data)
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("signalling %s: %w", p.Name, err)
	}
	return nil
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.done
}

// Terminate sends SIGTERM, and SIGKILL if that has not ended the process after grace.
func (p *Process) Terminate(grace time.Duration) error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended already
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
	return p.err
}

// WaitAll waits until all processes have succeeded, one has failed, or ctx ends. It ends none of them.
func WaitAll(ctx context.Context, processes []*Process) error {
	results := make(chan error, len(processes))
	for _, p := range processes {
		go func() { results <- p.Wait() }()
	}
	for range processes {
		select {
		case err := <-results:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// A tail keeps the end of a stream.
type tail struct{ data []byte }

const tailBytes = 2048

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-tailBytes):]
	return len(p), nil
}

func (t *tail) indented() (text string) {
	for line := range bytes.Lines(t.data) {
		text += "\n    " + string(bytes.TrimRight(line, "\n"))
	}
	return text
}

// Lines returns a writer that calls handle with each complete line, without its newline.
func Lines(handle func(line string)) io.Writer { return &lines{handle: handle} }

type lines struct {
	handle  func(string)
	pending []byte
}

func (l *lines) Write(p []byte) (int, error) {
	l.pending = append(l.pending, p...)
	for {
		line, rest, complete := bytes.Cut(l.pending, []byte("\n"))
		if !complete {
			return len(p), nil
		}
		l.handle(string(line))
		l.pending = rest
	}
}
