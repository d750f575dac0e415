package nccl

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/wire"
)

// A process is how a warning names a rank, whose number in a group is not the one that the trainer knows.
type process struct {
	host string
	pid  uint32
}

func (p process) String() string { return fmt.Sprintf("process %d on %s", p.pid, p.host) }

const pidBytes = 4

// put fills dst, with as much of the host's name as fits.
func (p process) put(dst []byte) {
	clear(dst)
	binary.LittleEndian.PutUint32(dst, p.pid)
	copy(dst[pidBytes:], printable.Text(p.host, len(dst)-pidBytes))
}

func parseProcess(b []byte) process {
	host := bytes.TrimRight(b[pidBytes:], "\x00")
	return process{host: printable.Text(string(host), len(host)), pid: binary.LittleEndian.Uint32(b)}
}

// A group is one of Braid's that knows its ranks' processes.
type group struct {
	*allreduce.Group
	processes []process
	cause     atomic.Pointer[error] // why it was closed while connections still had it
}

// introduce is a collective. It closes g if it fails.
func introduce(ctx context.Context, g *allreduce.Group) (*group, error) {
	const each = pidBytes + wire.MaxName
	all := make([]byte, each*g.Size())
	own := all[each*g.Rank():][:each]
	thisProcess().put(own)
	if err := allreduce.AllGather(ctx, g, all, own); err != nil {
		_ = g.Close() // it is broken already
		return nil, err
	}
	known := &group{Group: g}
	for rank := range g.Size() {
		known.processes = append(known.processes, parseProcess(all[each*rank:][:each]))
	}
	return known, nil
}

// closeFor closes a group that has broken, whose further calls are to fail for the same reason.
func (g *group) closeFor(cause error) {
	g.cause.Store(&cause)
	_ = g.Close()
}

// explain puts the processes that an error blames before it.
func (g *group) explain(err error) error {
	const most = 4
	if cause := g.cause.Load(); cause != nil {
		err = *cause
	}
	ranks, _ := blamed(err)
	if len(ranks) == 0 {
		return err
	}
	var names []string
	for _, rank := range ranks[:min(len(ranks), most)] {
		names = append(names, fmt.Sprintf("%v, which Braid calls rank %d", g.processes[rank], rank))
	}
	if len(ranks) > most {
		names = append(names, fmt.Sprintf("%d more", len(ranks)-most))
	}
	return fmt.Errorf("%s: %w", strings.Join(names, "; "), err)
}
