// Package survey asks the switches of a running fabric how they are linked, and makes a tree of the answers.
package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/wire"
)

const (
	askEvery    = 100 * time.Millisecond
	maxAsks     = 30 // for one page
	maxRestarts = 10 // of one switch's list, because it changed
	maxSwitches = 4096
)

// A Switch is what one switch says of itself.
type Switch struct {
	ID         wire.Nonce
	Name       string
	Neighbours []wire.Nonce
	Nodes      []string
}

type surveyor struct {
	out    *packet.Outbox
	client *join.Client
}

// Crawl asks some switches, and then all that they lead to. Unless mayLeaveHost, it talks only to loopback addresses.
// A switch that does not answer is an error, since the tree would lack all that is behind it.
func Crawl(ctx context.Context, seeds []netip.AddrPort, key wire.Key, mayLeaveHost bool) (switches []Switch, err error) {
	s := &surveyor{out: packet.NewOutbox()}
	s.client = join.NewClient(key, wire.Nonce(setting.Random().Uint64()), s.out, new(packet.Drops))
	var queue []wire.Contact
	for _, addr := range seeds {
		queue = append(queue, wire.Contact{Switch: &wire.Neighbour{Addr: addr}})
	}
	for asked := map[wire.Nonce]bool{}; len(queue) > 0; queue = queue[1:] {
		next := queue[0].Switch
		if asked[next.ID] {
			continue
		}
		all, err := s.visit(ctx, next.Addr, mayLeaveHost)
		if err == nil && next.ID != 0 && all.Switch != next.ID {
			err = errors.New("another switch answers there")
		}
		switch {
		case err != nil && next.ID == 0:
			return nil, fmt.Errorf("switch at %v: %w", next.Addr, err)
		case err != nil:
			return nil, fmt.Errorf("switch %q at %v: %w; if it has another address, give that with --fabric too", queue[0].Name, next.Addr, err)
		case asked[all.Switch]:
			continue
		case len(switches) == maxSwitches:
			return nil, fmt.Errorf("the fabric has more than %d switches, which is the limit", maxSwitches)
		}
		found, links := digest(all, next.Addr.Addr())
		asked[found.ID] = true
		switches = append(switches, found)
		queue = append(queue, links...)
	}
	return switches, nil
}

// digest returns what a switch on some host has said, and its links with the addresses that they have from here.
func digest(all *wire.Surveyed, host netip.Addr) (found Switch, links []wire.Contact) {
	found = Switch{ID: all.Switch, Name: all.Name}
	for _, c := range all.Contacts {
		if c.Switch == nil {
			found.Nodes = append(found.Nodes, c.Name)
			continue
		}
		if c.Switch.Addr.Addr().IsLoopback() && !host.IsLoopback() {
			c.Switch.Addr = netip.AddrPortFrom(host, c.Switch.Addr.Port())
		}
		found.Neighbours, links = append(found.Neighbours, c.Switch.ID), append(links, c)
	}
	return found, links
}

// visit returns all of a switch's pages as one.
func (s *surveyor) visit(ctx context.Context, addr netip.AddrPort, mayLeaveHost bool) (all *wire.Surveyed, err error) {
	if !mayLeaveHost && !addr.Addr().IsLoopback() {
		return nil, errors.New("it is not on loopback, and there is no key: give --key-file, or --insecure on a network that you trust")
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	for range maxRestarts {
		if all, err = s.ask(ctx, conn, addr, 0); err != nil {
			return nil, err
		}
		for len(all.Contacts) < int(all.Total) {
			page, err := s.ask(ctx, conn, addr, len(all.Contacts))
			if err != nil {
				return nil, err
			}
			if page.Switch != all.Switch || page.Total != all.Total || len(page.Contacts) == 0 {
				break
			}
			all.Contacts = append(all.Contacts, page.Contacts...)
		}
		if len(all.Contacts) == int(all.Total) {
			return all, nil
		}
	}
	return nil, errors.New("its links and nodes keep changing")
}

func (s *surveyor) ask(ctx context.Context, conn net.Conn, addr netip.AddrPort, first int) (*wire.Surveyed, error) {
	for i := 0; i < maxAsks && ctx.Err() == nil; i++ {
		s.client.Ask(addr, &wire.Survey{First: uint16(first)})
		if page, err := s.await(conn, addr, first); !errors.Is(err, os.ErrDeadlineExceeded) {
			return page, err
		}
	}
	return nil, cmp.Or(ctx.Err(), errors.New("it does not answer"))
}

func (s *surveyor) await(conn net.Conn, addr netip.AddrPort, first int) (*wire.Surveyed, error) {
	if err := conn.SetReadDeadline(time.Now().Add(askEvery)); err != nil {
		return nil, err
	}
	for buffer := make([]byte, wire.MaxDatagram); ; {
		s.out.Drain(func(_ packet.Path, datagram []byte) { _, _ = conn.Write(datagram) }) // as good as lost, if it fails
		n, err := conn.Read(buffer)
		if err != nil {
			return nil, err
		}
		switch m := s.client.Open(addr, buffer[:n]).(type) {
		case *wire.Refusal:
			return nil, errors.New(m.Reason)
		case *wire.Surveyed:
			if int(m.First) == first {
				return m, nil
			}
		}
	}
}
