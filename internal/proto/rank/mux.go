package rank

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A Mux is the Machine of many Nodes behind one socket. They have one outbox, one pool of fragments and one receive
// buffer to give credit from. A packet names only its epoch and its sender, so no two of them may be in one job.
//
// Its work at each call is for the Nodes that have something to do, however many others there are.
type Mux struct {
	id      wire.Nonce
	key     wire.Key
	out     *packet.Outbox
	buffers buffers
	byNonce map[wire.Nonce]*Node
	byToken map[wire.Token]*Node // of present and past epochs
	strays  packet.Drops         // datagrams that were for no Node
	agenda  agenda
	echoes  echoes
	gate    *join.Gate // challenges other Muxes' echoes
}

// muxed is a Node's place in a Mux.
type muxed struct {
	mux    *Mux // nil if it has none, or has been removed
	tokens []wire.Token
	entry  entry
	strays packet.Drops // the Mux's, when the Node was added
}

// NewMux returns a Mux with no Node. Its id is the Endpoint on their cards, and all of them have its key.
func NewMux(id wire.Nonce, key wire.Key, random *rand.Rand, out *packet.Outbox) *Mux {
	m := &Mux{id: id, key: key, out: out, byNonce: map[wire.Nonce]*Node{}, byToken: map[wire.Token]*Node{}}
	m.gate = join.NewGate(key, random, out, &m.strays)
	m.echoes = echoes{ask: m.askEcho, silences: map[netip.AddrPort]*silence{}}
	return m
}

// Add returns a new Node, which starts to join. Whoever calls it or its Groups directly calls its Touch first.
func (m *Mux) Add(cfg Config) *Node {
	var n *Node
	cfg.Card.Endpoint = m.id
	if tell := cfg.Silent; tell != nil {
		cfg.Silent = func(now packet.Time, addr netip.AddrPort, since packet.Time) {
			tell(now, addr, m.silentSince(now, n, addr, since))
		}
	}
	n = newNode(cfg, m.out, &m.buffers)
	n.muxed = muxed{mux: m, strays: m.strays}
	n.port.Stirred = n.Touch
	m.byNonce[n.Card.Nonce] = n
	m.agenda.add(&n.muxed.entry, n)
	return n
}

// Jitter is for its driver to measure.
func (m *Mux) Jitter() *congestion.Jitter { return &m.buffers.jitter }

// Remove forgets a Node whose Close has finished.
func (m *Mux) Remove(n *Node) {
	for _, token := range n.muxed.tokens {
		delete(m.byToken, token)
	}
	delete(m.byNonce, n.Card.Nonce)
	m.agenda.remove(&n.muxed.entry)
	n.muxed.countStrays(&n.stats.Drops)
	n.muxed.mux = nil
}

// countStrays adds what the Mux has dropped in the Node's time, since any of it may have been meant for that.
func (m *muxed) countStrays(drops *packet.Drops) {
	for reason := 0; m.mux != nil && reason < len(drops); reason++ {
		drops[reason] += m.mux.strays[reason] - m.strays[reason]
	}
}

// Touch tells the Node's Mux that it may have something to send, or another deadline.
func (n *Node) Touch() {
	if m := n.muxed.mux; m != nil {
		m.agenda.touch(&n.muxed.entry)
	}
}

// enter makes a Group the Node's latest, and has the packets of its epoch delivered for as long as they can be answered.
func (n *Node) enter(g *Group) {
	n.group = g
	place := &n.muxed
	if place.mux == nil {
		return
	}
	if len(place.tokens) > maxPastEpochs {
		delete(place.mux.byToken, place.tokens[0])
		place.tokens = slices.Delete(place.tokens, 0, 1)
	}
	place.tokens = append(place.tokens, g.self.Token)
	place.mux.byToken[g.self.Token] = n
}

// NodeOf returns the Node that is or lately was in an epoch, or nil.
func (m *Mux) NodeOf(token wire.Token) *Node { return m.byToken[token] }

// Receive implements packet.Machine.
func (m *Mux) Receive(now packet.Time, from packet.Path, datagram []byte) {
	kind, sender, err := wire.Peek(datagram)
	var n *Node
	if err == nil && !kind.Handshake() {
		n = m.byToken[sender.Token]
	} else {
		n = m.byNonce[wire.Addressee(datagram)]
	}
	switch {
	case n != nil:
		n.Touch()
		n.Receive(now, from, datagram)
	case err != nil:
		m.strays.Unparsed(err)
	case kind.Request():
		m.serve(now, from, datagram)
	case wire.Addressee(datagram) == m.id && m.key.Signed(datagram):
		m.echoes.answered(from.Remote)
	default:
		m.strays[packet.Unknown]++
	}
}

// serve handles a request that names no Node. A newcomer that has been invited asks for the table that way.
func (m *Mux) serve(now packet.Time, from packet.Path, datagram []byte) {
	h, _ := wire.ParseHandshake(datagram)
	if _, joins := h.Message.(*wire.Join); !joins {
		if _, admitted := m.gate.Admit(now, from, datagram); admitted {
			m.strays[packet.Unknown]++
		}
		return
	}
	if wire.Addressee(datagram) == 0 && m.key.Signed(datagram) {
		for _, n := range m.byNonce {
			if n.hasMember(h.Nonce) {
				n.Touch()
				n.Receive(now, from, datagram)
				return
			}
		}
	}
	m.strays[packet.Unknown]++
}

func (n *Node) hasMember(nonce wire.Nonce) bool {
	if n.group == nil {
		return false
	}
	_, has := n.group.table.Find(nonce)
	return has
}

// AcceptStream is that of the Node which the connection is for.
func (m *Mux) AcceptStream(now packet.Time, from wire.Sender, opening *wire.Opening) *hop.Stream {
	if n := m.byToken[from.Token]; n != nil {
		return n.AcceptStream(now, from, opening)
	}
	return nil
}

// silentSince turns one Node's silence into that of the far endpoint. Switches and directories serve every Node alike.
func (m *Mux) silentSince(now packet.Time, n *Node, addr netip.AddrPort, since packet.Time) packet.Time {
	if addr == join.Mailbox(m.id) || n.switches.Has(addr) {
		return since
	}
	return m.echoes.since(now, n.Card.Nonce, addr, since, !slices.Contains(n.agent.Directories, addr))
}

// askEcho sends a request with no cookie, which any Gate answers.
func (m *Mux) askEcho(addr netip.AddrPort) {
	m.out.Control(packet.Path{Remote: addr}, m.key.AppendHandshake(m.out.Tail(), wire.Handshake{Nonce: m.id, Message: &wire.Lookup{}}))
}

// Expire implements packet.Machine.
func (m *Mux) Expire(now packet.Time) { m.agenda.expire(now, m.out) }

// Transmit implements packet.Machine.
func (m *Mux) Transmit(now packet.Time) bool { return m.agenda.transmit(now, m.out) }

// Deadline implements packet.Machine.
func (m *Mux) Deadline() packet.Time { return m.agenda.deadline() }
