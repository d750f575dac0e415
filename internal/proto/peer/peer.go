package peer

import (
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// extraSources are tried in each round after one that went unanswered.
	extraSources = 3
	// checkEvery is how often a request takes a probe with it.
	checkEvery = 20 * time.Millisecond
)

// A Peer is another rank.
type Peer struct {
	Hop *hop.Hop // its Path is the first rail that answered, or the mailbox

	set     *Set
	rank    wire.Rank
	rails   railSet
	sizer   sizer
	ranging ranging
	crawl   Crawl
	detour  detour
	pinhole pinhole
	heard   bool // it has probed this rank

	source, tried uint8       // the source port of the latest probe that was answered, and the last tried in its place
	unanswered    bool        // the latest round of probes is
	probedAt      packet.Time // of that round
	checkAt       packet.Time // when a request next takes a probe with it
	answer        lastAnswer
	silence       join.Silence
}

// A probePath says how a probe travels, as its Rail field tells and its reply repeats: to which of the peer's rails, and from
// which source port. The reply leaves from the peer's port of the same number.
type probePath uint8

func (v probePath) rail() int     { return int(v % wire.MaxRails) }
func (v probePath) source() uint8 { return uint8(v / wire.MaxRails) }

// Rails lists the addresses that have proved that they lead to the peer.
func (p *Peer) Rails() (addrs []netip.AddrPort) {
	if p.detour.taken {
		return []netip.AddrPort{p.detour.Addr}
	}
	for _, addr := range p.rails.inUse {
		addrs = append(addrs, addr)
	}
	return addrs
}

// Tell sends a control packet on each of those.
func (p *Peer) Tell(m wire.Message) {
	if p.detour.taken {
		p.send(packet.Path{Remote: p.detour.Addr}, m)
		return
	}
	for _, addr := range p.rails.inUse {
		p.send(packet.Path{Remote: addr, Source: p.source}, m)
	}
}

// Request is Tell, now and then with a probe, which finds another source port if this one's path is dead.
func (p *Peer) Request(now packet.Time, m wire.Message) {
	p.Tell(m)
	if now >= p.checkAt {
		p.checkAt = now + checkEvery
		p.set.cfg.View.Detector.Asked(now, p.rank)
		p.Probe(now)
	}
}

// Announce sends this rank's final status. That is never repeated, so it goes from several source ports.
func (p *Peer) Announce(now packet.Time) {
	p.unanswered = true
	p.probeProved(p.newProbe(now))
	if p.detour.taken {
		p.probeMailbox(now, *p.newProbe(now))
	}
}

// Probe sends a round of probes, unless the answer to the last may still be on its way.
func (p *Peer) Probe(now packet.Time) {
	if p.unanswered && now < p.probedAt+p.set.patience() {
		return
	}
	p.probedAt = now
	p.set.probing.Asked(now)
	if p.detour.taken {
		p.unanswered = true
		p.probeMailbox(now, *p.newProbe(now))
		if p.detour.lost(now) {
			p.retryDirect(now)
		}
		return
	}
	silent := p.noteSilence(now) && p.silence.Lasted(now, join.MailboxAfter)
	if p.detour.possible() && (silent || len(p.rails.all) == 0 || p.detour.crawled) {
		p.probeMailbox(now, *p.newProbe(now))
		p.probeMainPorts(now)
	}
	p.TryRails(now)
	if p.Sized() {
		p.probeProved(p.newProbe(now))
	} else {
		p.probeSizes(p.newProbe(now))
	}
}

// ProbeNear sends one probe, on the rail whose address is most like the given one, and so most likely on its network.
func (p *Peer) ProbeNear(now packet.Time, addr netip.Addr) {
	if p.detour.taken || len(p.rails.all) == 0 {
		p.Probe(now)
		return
	}
	p.sendProbe(*p.newProbe(now), p.rails.nearest(addr), p.source)
}

// Answered takes in a reply to a probe, and reports whether it completes the search for the datagram's size.
func (p *Peer) Answered(now packet.Time, m *wire.Probe) (sized bool, err error) {
	via := probePath(m.Rail)
	switch {
	case via.rail() == p.mailboxRail() && p.detour.possible():
		sized = p.answeredByMailbox(now)
		if p.detour.taken {
			p.noteAnswer(now, m)
		}
		return sized, nil
	case via.rail() >= len(p.rails.all) || via.source() >= p.set.Sources():
		return false, wire.ErrMalformed
	}
	if p.noteAnswer(now, m) { // the first reply came by the quickest path
		p.source = via.source()
	}
	p.silence = join.Silence{}
	if p.detour.answeredDirectly(now) {
		p.leaveDetour()
		p.source = via.source()
	}
	if !p.detour.taken {
		p.prove(via.rail())
	}
	if via.source() != 0 {
		p.Hop.MainPortOnly = false
	}
	if p.Sized() {
		return false, nil
	}
	p.sizer.answered(int(m.Reached), p.rails.all[via.rail()].Addr == p.Hop.Path.Remote)
	if sized = p.checkSized(); sized {
		p.testPorts(now)
	}
	return sized, nil
}

// noteAnswer reports whether it is the first of its round.
func (p *Peer) noteAnswer(now packet.Time, m *wire.Probe) (first bool) {
	if !p.answer.update(now, m.Stamp) {
		return false
	}
	took := p.answer.took
	p.set.cfg.View.Detector.Answered(p.rank)
	first, p.unanswered = p.unanswered, false
	if first {
		p.set.timeAnswer(took)
	}
	if p.ranging.answered(took, first) {
		p.set.unranged--
	}
	p.Hop.Expect(took)
	p.set.locate(p)
	return first
}

// LastAnswer returns when the peer last answered a probe, and how long that took.
func (p *Peer) LastAnswer() (at packet.Time, took time.Duration) { return p.answer.at, p.answer.took }

// Reply answers a probe.
func (p *Peer) Reply(from packet.Path, m *wire.Probe) {
	reply := p.newProbe(0)
	reply.Reply, reply.Stamp, reply.Rail, reply.Reached = true, m.Stamp, m.Rail, uint16(m.Length+p.Hop.Seal.Overhead())
	source, forwarded := probePath(m.Rail).source(), join.IsMailbox(from.Remote)
	p.heard, p.set.mailboxUsed = true, p.set.mailboxUsed || forwarded
	if source > 0 && len(p.rails.all) > 0 { // only a rank's main port receives, and it is the same on all rails
		from.Remote = netip.AddrPortFrom(from.Remote.Addr(), p.rails.all[0].Addr.Port())
	}
	from.Source = source % p.set.Sources()
	if reply.Fault != nil && !forwarded && !slices.Contains(p.Rails(), from.Remote) {
		reply.Fault = nil // an address that has proved nothing gets no more than it sent
	}
	p.send(from, reply)
}

func (p *Peer) newProbe(now packet.Time) *wire.Probe {
	cfg := &p.set.cfg
	return &wire.Probe{To: p.rank, Stamp: stampOf(now), Status: cfg.View.StatusFor(p.rank), Fault: cfg.View.Fault(), Received: cfg.Received(p.rank)}
}

func (p *Peer) nextSource() uint8 {
	p.tried = (p.tried + 1) % p.set.Sources()
	return p.tried
}

// probeProved probes the rails that are in use: after a silence, from further ports too.
func (p *Peer) probeProved(m *wire.Probe) {
	for i := range p.rails.inUse {
		p.sendProbe(*m, i, p.source)
		for n := uint8(1); p.unanswered && n <= extraSources && n < p.set.Sources(); n++ {
			p.sendProbe(*m, i, p.nextSource())
		}
	}
	p.unanswered = true
}

// sendProbe takes the probe's Length for that of its datagram.
func (p *Peer) sendProbe(m wire.Probe, rail int, source uint8) {
	m.Rail = source*wire.MaxRails + uint8(rail)
	m.Length = max(0, m.Length-p.Hop.Seal.Overhead())
	to, cfg := packet.Path{Remote: p.rails.all[rail].Addr, Source: source}, &p.set.cfg
	if m.Length == 0 {
		p.send(to, &m)
		return
	}
	m.Fault = nil // it tests a length, and so must have that length and go whole
	cfg.Out.Control(to, p.Hop.Seal.Seal(wire.AppendControl(cfg.Out.Tail(), cfg.Self, &m)))
}

func (p *Peer) send(to packet.Path, m wire.Message) {
	cfg := &p.set.cfg
	cfg.Port.Control(p.Hop.Seal, to, wire.AppendControl(cfg.Out.Tail(), cfg.Self, m))
}

// noteSilence tells of the addresses that have not answered for long, so that another carrier may be tried. It
// reports whether there are such.
func (p *Peer) noteSilence(now packet.Time) bool {
	silent := p.set.cfg.Silent
	if silent == nil || !p.silence.Asked(now) || now-p.silence.Since < 4*p.set.patience() {
		return false
	}
	for i, rail := range p.rails.all {
		if p.rails.proved == 0 || p.rails.uses(i) {
			silent(now, rail.Addr, p.silence.Since)
		}
	}
	return true
}
