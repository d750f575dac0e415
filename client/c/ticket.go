package main

// #include "bridge.h"
import "C"

import (
	"context"
	"encoding/hex"
	"errors"
	"strings"
	"sync"

	"github.com/braid-collectives/braid/client/allreduce"
)

const _ = uint(C.BRAID_TICKET_SIZE - 2*allreduce.MaxTicket - 1) // a ticket fits, in hexadecimal

// tickets passes them between a Join and its caller: out of rank 0's, and into any other.
type tickets struct {
	issuer bool
	there  chan struct{} // closed once there is one
	mu     sync.Mutex
	latest []byte
}

func (t *tickets) put(ticket []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.latest == nil {
		close(t.there)
	}
	t.latest = ticket
}

func (t *tickets) get() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest
}

func (t *tickets) give(text string) error {
	ticket, err := hex.DecodeString(text)
	if err != nil || len(ticket) == 0 {
		return refuse("the ticket is not one that braid_ticket wrote")
	}
	t.put(ticket)
	return nil
}

func (t *tickets) meet(ctx context.Context, own []byte) ([]byte, error) {
	if (own != nil) != t.issuer {
		return nil, errors.New(`rank 0 passes "" as its ticket, and every other rank what braid_ticket wrote there`)
	}
	if t.issuer {
		t.put(own)
	}
	select {
	case <-t.there:
		return t.get(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// meeting reads the ticket of a braid_config.
func (m *member) meeting(ticket *C.char) (allreduce.MeetFunc, error) {
	if ticket == nil {
		return nil, nil
	}
	text := strings.TrimSpace(C.GoString(ticket))
	m.tickets = &tickets{issuer: text == "", there: make(chan struct{})}
	if text == "" || text == C.BRAID_TICKET_LATER {
		return m.tickets.meet, nil
	}
	return m.tickets.meet, m.tickets.give(text)
}

func (m *member) ticket() ([]byte, error) {
	if m.tickets != nil && m.tickets.issuer {
		select {
		case <-m.tickets.there:
			return m.tickets.get(), nil
		case <-m.joined:
		}
	}
	if await(m.joined, 0) != nil {
		return nil, refuse(`before it has joined, only a rank 0 with "" as its ticket has one to give`)
	}
	if m.err != nil {
		return nil, m.err
	}
	ticket, err := m.group.Ticket()
	if err != nil {
		return nil, invalid{err}
	}
	return ticket, nil
}

//export goTicket
func goTicket(out *C.bridge_failure, handle C.braid_group, text *C.char) C.braid_status {
	return guard(out, func() error {
		m, err := find[member](uint64(handle), "group", false)
		if err != nil {
			return err
		}
		if text == nil {
			return errNull
		}
		ticket, err := m.ticket()
		if err == nil {
			putString(text, C.BRAID_TICKET_SIZE, hex.EncodeToString(ticket))
		}
		return err
	})
}

//export goGiveTicket
func goGiveTicket(out *C.bridge_failure, handle C.braid_group, text *C.char) C.braid_status {
	return guard(out, func() error {
		m, err := find[member](uint64(handle), "group", false)
		if err != nil {
			return err
		}
		if m.tickets == nil || m.tickets.issuer {
			return refuse("only a join that was started with a ticket, or with BRAID_TICKET_LATER, can be given one")
		}
		return m.tickets.give(strings.TrimSpace(C.GoString(text)))
	})
}
