package rank

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/peer"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// maxPastEpochs is how many a Node can still tell a straggler the end of.
const maxPastEpochs = 8

// history answers a rank that still probes or votes in a past epoch with how that epoch ended.
type history struct {
	port   *hop.Port
	out    *packet.Outbox
	epochs []pastEpoch
}

type pastEpoch struct {
	self            wire.Sender
	decision        *wire.Decision
	rails           [][]netip.AddrPort // by rank: those that have proved that they receive
	sessions        []*seal.Session
	source, sources uint8 // each answer tries the next source port
}

func (h *history) add(self wire.Sender, peers *peer.Set, size int, d *wire.Decision) {
	past := pastEpoch{self: self, decision: d, sources: peers.Sources()}
	for r := range size {
		p := peers.At(wire.Rank(r))
		past.rails = append(past.rails, p.Rails())
		past.sessions = append(past.sessions, p.Hop.Seal)
	}
	h.epochs = append(slices.Delete(h.epochs, 0, max(0, len(h.epochs)+1-maxPastEpochs)), past)
}

func (h *history) find(token wire.Token) *pastEpoch {
	if i := slices.IndexFunc(h.epochs, func(e pastEpoch) bool { return e.self.Token == token }); i >= 0 {
		return &h.epochs[i]
	}
	return nil
}

func (h *history) answer(now packet.Time, kind wire.Kind, sender wire.Sender, datagram []byte) {
	e := h.find(sender.Token)
	if e == nil || sender.Switch || kind <= wire.KindAck || kind == wire.KindNumbering || kind == wire.KindSegment || int(sender.Rank) >= len(e.rails) {
		return
	}
	session := e.sessions[sender.Rank]
	datagram, err := session.Open(make([]byte, len(datagram)), datagram)
	if err == nil && kind == wire.KindPiece {
		datagram, err = h.port.Reassemble(now, datagram)
	}
	if err != nil || datagram == nil {
		return
	}
	m, err := wire.ParseControl(datagram)
	if v, ok := m.(*wire.Vote); err != nil || ok && v.Phase == wire.Decided {
		return
	}
	e.source = (e.source + 1) % e.sources
	for _, addr := range e.rails[sender.Rank] {
		vote := wire.AppendControl(h.out.Tail(), e.self, &wire.Vote{Phase: wire.Decided, Decision: e.decision})
		h.port.Control(session, packet.Path{Remote: addr, Source: e.source}, vote)
	}
}
