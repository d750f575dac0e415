package main

// #include "bridge.h"
import "C"

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/braid-collectives/braid/client/allreduce"
)

const _ = uint(C.BRAID_TICKET_SIZE - 2*allreduce.MaxTicket - 1) // a ticket fits, in hexadecimal

// A member is what a group's handle stands for, from the start of its Join.
type member struct {
	giveUp func()
	joined chan struct{}
	group  *allreduce.Group // these two are set before joined is closed
	err    error

	issued chan struct{} // nil unless this is rank 0 of a meeting by ticket
	ticket string
}

func groupOf(handle C.braid_group) (*allreduce.Group, error) {
	m, err := find[member](uint64(handle), "group", false)
	if err != nil {
		return nil, err
	}
	if await(m.joined, 0) != nil {
		return nil, refuse("the group is still joining: call braid_join_wait first")
	}
	return m.group, m.err
}

var errNull = refuse("a pointer to write the answer to is NULL")

//export goJoinStart
func goJoinStart(out *C.bridge_failure, c *C.braid_config, environ **C.char, handle *C.braid_group) C.braid_status {
	return guard(out, func() error {
		if handle == nil {
			return errNull
		}
		*handle = 0
		m := &member{joined: make(chan struct{})}
		meet, err := m.meeting(c.ticket)
		if err != nil {
			return err
		}
		adoptEnvironment(environ)
		cfg := allreduce.Config{
			Rank: int(c.rank), WorldSize: int(c.world_size), Job: C.GoString(c.job),
			Switch: C.GoString(c.switches), Rendezvous: C.GoString(c.rendezvous), KeyFile: C.GoString(c.key_file),
			Timeout: milliseconds(int64(c.timeout_ms)), DeadAfter: milliseconds(int64(c.dead_after_ms)),
			Insecure: c.insecure != 0, Reproducible: c.reproducible != 0, Compress: allreduce.Code(C.GoString(c.compress)),
		}
		ctx, cancel := context.WithCancel(context.Background())
		m.giveUp = cancel
		go m.join(ctx, cfg, meet)
		*handle = C.braid_group(newHandle(m))
		return nil
	})
}

func (m *member) join(ctx context.Context, cfg allreduce.Config, meet allreduce.MeetFunc) {
	defer close(m.joined)
	defer func() {
		if p := recover(); p != nil {
			m.err = fmt.Errorf("braid: internal error: %v", p)
		}
	}()
	m.group, m.err = allreduce.JoinWith(ctx, cfg, meet)
}

func (m *member) meeting(text *C.char) (allreduce.MeetFunc, error) {
	if text == nil {
		return nil, nil
	}
	given, err := hex.DecodeString(strings.TrimSpace(C.GoString(text)))
	if err != nil {
		return nil, refuse("the ticket is not one that braid_ticket wrote")
	}
	if len(given) == 0 {
		m.issued = make(chan struct{})
	}
	return func(_ context.Context, own []byte) ([]byte, error) {
		if (own != nil) != (m.issued != nil) {
			return nil, errors.New(`rank 0 passes "" as its ticket, and every other rank what braid_ticket wrote there`)
		}
		if own != nil {
			m.ticket = hex.EncodeToString(own)
			close(m.issued)
		}
		return given, nil
	}, nil
}

var adopting sync.Mutex

// adoptEnvironment brings Go's copy of the environment, which is from when the library was loaded, up to date.
func adoptEnvironment(environ **C.char) {
	adopting.Lock()
	defer adopting.Unlock()
	current := map[string]string{}
	for p := environ; p != nil && *p != nil; p = (**C.char)(unsafe.Add(unsafe.Pointer(p), unsafe.Sizeof(*p))) {
		name, value, ok := strings.Cut(C.GoString(*p), "=")
		if _, twice := current[name]; ok && !twice {
			current[name] = value
		}
	}
	// These calls also write to C's environment, but only what it says already.
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, still := current[name]; !still {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range current {
		if os.Getenv(name) != value {
			_ = os.Setenv(name, value) // fails only for a name that nothing reads
		}
	}
}

//export goJoinWait
func goJoinWait(out *C.bridge_failure, handle C.braid_group, timeoutMS C.int64_t) C.braid_status {
	return guard(out, func() error {
		m, err := find[member](uint64(handle), "group", false)
		if err != nil {
			return err
		}
		if err := await(m.joined, int64(timeoutMS)); err != nil {
			return err
		}
		return m.err
	})
}

//export goTicket
func goTicket(out *C.bridge_failure, handle C.braid_group, ticket *C.char) C.braid_status {
	return guard(out, func() error {
		m, err := find[member](uint64(handle), "group", false)
		switch {
		case err != nil:
			return err
		case ticket == nil:
			return errNull
		case m.issued == nil:
			return refuse(`only a rank 0 that joins with "" as its ticket has one to give`)
		}
		select {
		case <-m.issued:
		case <-m.joined:
			if m.err != nil {
				return m.err
			}
		}
		putString(ticket, C.BRAID_TICKET_SIZE, m.ticket)
		return nil
	})
}

func withGroup(out *C.bridge_failure, handle C.braid_group, f func(*allreduce.Group) error) C.braid_status {
	return guard(out, func() error {
		g, err := groupOf(handle)
		if err != nil {
			return err
		}
		return f(g)
	})
}

//export goPlace
func goPlace(out *C.bridge_failure, handle C.braid_group, rank, size *C.int32_t) C.braid_status {
	return withGroup(out, handle, func(g *allreduce.Group) error {
		if rank == nil || size == nil {
			return errNull
		}
		*rank, *size = C.int32_t(g.Rank()), C.int32_t(g.Size())
		return nil
	})
}

//export goCounter
func goCounter(out *C.bridge_failure, handle C.braid_group, name *C.char, value *C.uint64_t) C.braid_status {
	return withGroup(out, handle, func(g *allreduce.Group) error {
		s := g.Stats()
		n, ok := map[string]uint64{
			"operations": s.Operations, "contributions": s.Contributions, "partials": s.Partials, "sent": s.Sent,
			"resent": s.Resent + s.Repaired, "switch_failures": s.SwitchFailures, "switches": uint64(s.Switches),
			"coded_bf16": s.Codes.BF16, "coded_int8": s.Codes.Int8, "coded_int4": s.Codes.Int4, "waived": s.Codes.Waived, "saved": s.Codes.Saved,
		}[C.GoString(name)]
		switch {
		case !ok:
			return refuse("there is no counter %.64q", C.GoString(name))
		case value == nil:
			return errNull
		}
		*value = C.uint64_t(n)
		return nil
	})
}

//export goAbort
func goAbort(out *C.bridge_failure, handle C.braid_group, reason *C.char) C.braid_status {
	return withGroup(out, handle, func(g *allreduce.Group) error {
		var err error
		if reason != nil {
			err = errors.New(C.GoString(reason))
		}
		g.Abort(err)
		return nil
	})
}

//export goShrink
func goShrink(out *C.bridge_failure, handle C.braid_group, next *C.braid_group) C.braid_status {
	return withGroup(out, handle, func(g *allreduce.Group) (err error) {
		if next == nil {
			return errNull
		}
		*next = 0
		m := &member{giveUp: func() {}, joined: make(chan struct{})}
		if m.group, err = g.Shrink(context.Background()); err == nil {
			close(m.joined)
			*next = C.braid_group(newHandle(m))
		}
		return err
	})
}

//export goClose
func goClose(out *C.bridge_failure, handle C.braid_group) C.braid_status {
	return guard(out, func() error {
		m, err := find[member](uint64(handle), "group", true)
		if err != nil {
			return err
		}
		m.giveUp()
		<-m.joined
		if m.group == nil {
			return nil
		}
		return m.group.Close()
	})
}
