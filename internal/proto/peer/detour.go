package peer

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxTrial is how long a peer must answer at its mailbox alone before that is used. It lets a direct TCP connection win.
	maxTrial = 600 * time.Millisecond
	// While the mailbox is in use, the peer's own addresses are tried in bursts of so many rounds, which a trial of
	// TCP needs, with a rest between.
	retryRounds = 10
	retryPause  = 200 * time.Millisecond
	retryRest   = 30 * time.Second
)

// A detour decides when a peer's packets go to its mailbox, through a switch, and when they go directly again.
type detour struct {
	wire.Rail // invalid if the peer has no mailbox
	taken     bool
	// crawled says that the direct path answers and carries nothing, so its answers are no reason to go back.
	crawled bool
	direct  netip.AddrPort // the hop's first rail, while the detour is taken

	silence join.Silence // of the mailbox
	onTrial bool
	trialAt packet.Time // of the first answer there, since the last direct one
	retries int
	retryAt packet.Time
}

func (d *detour) possible() bool { return d.Addr.IsValid() }

// answered takes in an answer from the mailbox, and reports whether it is time to take the detour.
func (d *detour) answered(now packet.Time, trial time.Duration) bool {
	d.silence = join.Silence{}
	if !d.onTrial {
		d.onTrial, d.trialAt = true, now
	}
	return !d.taken && (d.crawled || now-d.trialAt >= trial)
}

// lost reports whether the mailbox has stopped answering.
func (d *detour) lost(now packet.Time) bool { return d.silence.Lasted(now, join.MailboxAfter) }

// answeredDirectly reports whether it is time to leave the detour.
func (d *detour) answeredDirectly(now packet.Time) bool {
	if d.taken && d.crawled && !d.lost(now) {
		return false
	}
	if !d.crawled || d.taken {
		d.silence, d.crawled = join.Silence{}, false
	}
	d.onTrial = false
	return d.taken
}

// retry reports whether a round of direct probes is due.
func (d *detour) retry(now packet.Time) bool {
	if !d.taken || d.crawled || now < d.retryAt {
		return false
	}
	d.retries++
	d.retryAt = now + retryPause
	if d.retries%retryRounds == 0 {
		d.retryAt = now + retryRest
	}
	return true
}

// mailboxRail is the number that probes give the mailbox.
func (p *Peer) mailboxRail() int { return len(p.rails.all) }

// probeMailbox also tells Silent of a mailbox that is new or does not answer, which has the driver look for it at every switch.
func (p *Peer) probeMailbox(now packet.Time, m wire.Probe) {
	d := &p.detour
	d.silence.Asked(now)
	if silent := p.set.cfg.Silent; silent != nil && (!d.onTrial || d.lost(now)) {
		silent(now, d.Addr, d.silence.Since)
	}
	m.Rail = uint8(p.mailboxRail())
	p.send(packet.Path{Remote: d.Addr}, &m)
}

// probeMainPorts tries each of the peer's addresses from the main port. Two firewalls that let in only answers pass
// that, once both ranks have sent it.
func (p *Peer) probeMainPorts(now packet.Time) {
	m := p.newProbe(now)
	m.Fault = nil
	for i := range p.rails.all {
		p.sendProbe(*m, i, 0)
	}
}

// retryDirect looks for a direct path to a peer that is reached through a switch.
func (p *Peer) retryDirect(now packet.Time) {
	p.noteSilence(now)
	p.probeMainPorts(now)
}

// answeredByMailbox reports whether the answer completes the search for the datagram's size.
func (p *Peer) answeredByMailbox(now packet.Time) (sized bool) {
	d, trial := &p.detour, min(maxTrial, p.set.cfg.DeadAfter/4)
	if len(p.rails.all) == 0 {
		trial = 0
	}
	if !d.answered(now, trial) {
		return false
	}
	d.taken, d.direct, d.retries, d.retryAt = true, p.Hop.Path.Remote, 0, now
	p.Hop.Path.Remote, p.set.mailboxUsed = d.Addr, true
	if p.Sized() {
		return false
	}
	p.sizer.assume(int(d.Datagram))
	return p.checkSized()
}

func (p *Peer) leaveDetour() {
	p.detour.taken, p.Hop.Path.Remote = false, p.detour.direct
}

// tendDetours goes at the Detector's pace. A peer that has yet to probe this rank may be unable to, even if it answers:
// this rank's own mailbox is then kept open, as it is for the rest of an epoch in which it has been used.
func (s *Set) tendDetours(now packet.Time) {
	awaited := false
	for r := range s.cfg.View.Others.All() {
		p := s.At(r)
		if p.detour.retry(now) {
			p.retryDirect(now)
		}
		awaited = awaited || p.detour.possible() && !p.heard
	}
	if s.cfg.Silent != nil && (s.mailboxUsed || awaited && s.probing.Lasted(now, join.MailboxAfter)) {
		s.cfg.Silent(now, join.Mailbox(s.cfg.Card.Home()), s.probing.Since)
	}
}
