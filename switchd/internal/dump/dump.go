// Package dump prints the Braid packets in a capture, a line for each.
package dump

import (
	"errors"
	"fmt"
	"io"
	"net/netip"

	"github.com/google/gopacket"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/switchd/internal/capture"
	"github.com/braid-collectives/braid/wire"
	"github.com/braid-collectives/braid/wire/layer"
)

// maxKnown bounds each of the tables that a capture fills. A full one starts again.
const maxKnown = 1 << 17

// A Filter passes the packets that match all of its fields which are set.
type Filter struct {
	Job       string  // a tag; or a name, if the capture has the job's start
	Rank      *uint16 // packets from it, to it, or whose set has it
	Operation uint64  // from 1, as errors count them
	Port      uint16
	Count     int // of packets, after which to stop
}

// Totals counts a capture's packets.
type Totals struct {
	Seen, Printed int
	Opaque        int // of those seen: sealed, cut or damaged, and so of no known operation
}

type printer struct {
	Filter
	Totals
	out io.Writer
	// A job's name passes only in the handshake, and its token only after that. The rank's address ties them together.
	asked map[netip.AddrPort]string
	names map[wire.Token]string
	ranks map[member]wire.Rank
}

// A member is a process in one of its groups, which share its address. The token is 0 for its latest handshake.
type member struct {
	addr  netip.AddrPort
	token wire.Token
}

// Print writes a line for each packet that passes the filter, until the source ends.
func Print(out io.Writer, source capture.Source, filter Filter) (Totals, error) {
	p := printer{Filter: filter, out: out, asked: map[netip.AddrPort]string{}, names: map[wire.Token]string{}, ranks: map[member]wire.Rank{}}
	var unwrapper capture.Unwrapper
	for !p.full() {
		frame, err := source.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		var d capture.Datagram
		if err == nil {
			d, err = unwrapper.Unwrap(frame)
		}
		if err == nil {
			err = p.batch(frame, d)
		}
		if err != nil {
			return p.Totals, err
		}
	}
	return p.Totals, nil
}

func (p *printer) full() bool { return p.Count > 0 && p.Printed >= p.Count }

func (p *printer) batch(frame capture.Frame, d capture.Datagram) error {
	var b layer.Braid
	for i, rest := 1, d.Payload; !p.full() && b.DecodeFromBytes(rest, gopacket.NilDecodeFeedback) == nil && b.Kind.Known(); i++ {
		rest = b.LayerPayload()
		if frame.Cut && len(rest) == 0 && b.Damage != nil {
			b.Damage = errCut
		}
		p.Seen++
		if b.Sealed || b.Damage != nil {
			p.Opaque++
		}
		p.learn(d, &b)
		if !p.passes(d, &b) {
			continue
		}
		place := ""
		if i > 1 || len(rest) > 0 {
			place = fmt.Sprintf(" #%d", i)
		}
		p.Printed++
		if _, err := fmt.Fprintf(p.out, "%s %v > %v%s %s%v\n", frame.Time.Format("15:04:05.000000"), d.From, d.To, place, p.describeJob(&b), &b); err != nil {
			return err
		}
	}
	return nil
}

var errCut = errors.New("cut by the capture")

func (p *printer) learn(d capture.Datagram, b *layer.Braid) {
	switch m := b.Message.(type) {
	case *wire.Lookup:
		if m.Job != "" { // one with no name only asks for an echo
			remember(p.asked, d.From, m.Job)
		}
	case *wire.Attach:
		remember(p.asked, d.From, m.Job)
		remember(p.ranks, member{addr: d.From}, m.Rank)
	}
	if b.Kind.Handshake() || b.Sender.Switch || b.Damage != nil {
		return
	}
	remember(p.ranks, member{d.From, b.Sender.Token}, b.Sender.Rank)
	_, named := p.names[b.Sender.Token]
	if name, ok := p.asked[d.From]; ok && !named {
		remember(p.names, b.Sender.Token, name)
	}
}

func remember[K comparable, V any](known map[K]V, key K, value V) {
	if len(known) >= maxKnown {
		clear(known)
	}
	known[key] = value
}

func (p *printer) describeJob(b *layer.Braid) string {
	if b.Kind.Handshake() {
		return ""
	}
	if name, ok := p.names[b.Sender.Token]; ok {
		return fmt.Sprintf("[%s %q] ", b.Sender.Token.Tag(), name)
	}
	return "[" + b.Sender.Token.Tag() + "] "
}

func (p *printer) passes(d capture.Datagram, b *layer.Braid) bool {
	return (p.Job == "" || p.ofJob(d, b)) && (p.Rank == nil || p.ofRank(d, b, wire.Rank(*p.Rank))) &&
		(p.Operation == 0 || ofOperation(b, p.Operation)) &&
		(p.Port == 0 || d.From.Port() == p.Port || d.To.Port() == p.Port)
}

func (p *printer) ofJob(d capture.Datagram, b *layer.Braid) bool {
	if b.Kind.Handshake() {
		return p.asked[d.From] == p.Job || p.asked[d.To] == p.Job
	}
	return p.names[b.Sender.Token] == p.Job || b.Sender.Token.Tag() == p.Job
}

func (p *printer) ofRank(d capture.Datagram, b *layer.Braid, rank wire.Rank) bool {
	at := func(addr netip.AddrPort) bool {
		r, known := p.ranks[member{addr, b.Sender.Token}]
		if !known {
			r, known = p.ranks[member{addr: addr}]
		}
		return known && r == rank
	}
	sent := !b.Kind.Handshake() && !b.Sender.Switch && b.Sender.Rank == rank
	return sent || at(d.From) || at(d.To) || b.HasData() && b.Data.Ranks.Has(rank)
}

func ofOperation(b *layer.Braid, wanted uint64) bool {
	is := func(number wire.Operation) bool {
		return number >= collective.SetupOperations && collective.UserNumber(number) == wanted
	}
	repair, ok := b.Message.(*wire.Repair)
	return ok && is(repair.Operation) || b.HasData() && is(b.Data.Operation)
}
