package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/braid-collectives/braid/client/allreduce"
)

// A member is what a group's handle stands for, from the start of its Join.
type member struct {
	giveUp func()
	joined chan struct{}
	group  *allreduce.Group // these two are set before joined is closed
	err    error

	tickets *tickets // nil unless it joins by ticket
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
			Replacement: c.replacement != 0,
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
