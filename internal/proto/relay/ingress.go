package relay

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/relay/forward"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/nexthop"
	"github.com/braid-collectives/braid/wire"
)

// longestHold is how long a member's data may be left unacknowledged for want of memory. It is well short of the
// silence after which a rank gives its switch up.
const longestHold = 400 * time.Millisecond

// ingress finds who sent a packet, and lets through to the merger only new data that its job may send.
type ingress struct {
	links   *link.Set
	jobs    *job.Table
	members *job.Members
	policy  *job.Policy
	buffer  *budget.Buffer
	merger  *forward.Merger
	placer  *placer
	upkeep  *upkeep
	drops   *packet.Drops

	reader wire.Reader
	last   source
}

// A source is where the last data packet came from, if it was of a known job and passed all checks. The rest of its
// run then needs none of them. It holds for one reading of the clock, and until a job or hop may have ended.
type source struct {
	addr    netip.AddrPort
	at      packet.Time
	changes uint64     // the placer's
	hop     *hop.Hop   // nil if there is no such packet
	link    *link.Link // nil if it is a member
	job     *job.Job
}

// hopOf returns the hop that a packet claims to have come over, if there is one.
func (in *ingress) hopOf(from packet.Path, sender wire.Sender) *hop.Hop {
	if l := in.links.At(from.Remote); l != nil && sender.Switch {
		return l.Hop
	}
	if j := in.jobs.Get(sender.Token); j != nil && !sender.Switch && j.Member(sender.Rank) != nil {
		return j.Member(sender.Rank).Hop
	}
	return nil
}

// neighbour returns the hop that a packet came over, and its link if that is to a switch; or counts a stranger.
func (in *ingress) neighbour(now packet.Time, from packet.Path, sender wire.Sender) (*hop.Hop, *link.Link) {
	if l := in.links.At(from.Remote); l != nil && sender.Switch {
		return l.Hop, l
	}
	if _, m := in.members.Heard(now, sender); m != nil {
		return m.Hop, nil
	}
	return nil, nil
}

// subject returns the job that a Report, Findings or Farewell is about, if the sender may speak of it.
func (in *ingress) subject(now packet.Time, sender wire.Sender, token wire.Token) *job.Job {
	if sender.Switch {
		return in.jobs.Get(token)
	}
	j, _ := in.members.Heard(now, sender)
	if token == sender.Token {
		return j
	}
	return nil
}

func (in *ingress) ack(now packet.Time, from packet.Path, datagram []byte) error {
	var ack wire.Ack
	if err := ack.Parse(datagram); err != nil {
		return err
	}
	switch h, l := in.neighbour(now, from, ack.Sender); {
	case h == nil:
	case ack.Token != h.Self.Token || !h.Acknowledged(now, &ack):
		in.drops[packet.Unknown]++
	case l != nil:
		l.Heard(now)
	}
	return nil
}

func (in *ingress) data(now packet.Time, from packet.Path, datagram []byte) error {
	d, last := &in.reader.Data, &in.last
	if err := in.reader.Parse(datagram); err != nil {
		return err
	}
	known := in.reader.Like && last.hop != nil && last.at == now && last.changes == in.placer.changes && last.addr == from.Remote
	h, l, j := last.hop, last.link, last.job
	if !known {
		last.hop = nil
		h, l = in.neighbour(now, from, d.Sender)
		if h == nil {
			return nil
		}
		j = in.jobs.Get(d.Token)
		if j != nil && (d.HopLimit == 0 || !carries(j, d)) || d.Shared {
			return wire.ErrMalformed
		}
	}
	if l == nil && !in.admits(now, j, j.Member(d.Rank)) {
		in.drops[packet.Overflow]++
		return nil
	}
	h.Bytes.Received += uint64(len(datagram))
	if from.Marked {
		h.Mark(now, &d.HopHeader)
	}
	in.upkeep.busy = true
	if !h.Accept(now, &d.HopHeader) {
		return nil
	}
	if !known {
		if j = in.jobOf(now, d, l); j == nil {
			return nil
		}
		*last = source{from.Remote, now, in.placer.changes, h, l, j}
	}
	if l == nil {
		j.Member(d.Rank).AcceptedAt = now
	}
	j.Carried = true
	in.merger.Receive(now, j, d, nexthop.Trip{From: l, Limit: int(d.HopLimit) - 1})
	return nil
}

// admits sets a member's credit, and reports false if its packet is to be left for it to send again.
func (in *ingress) admits(now packet.Time, j *job.Job, m *job.Member) bool {
	credit, fits := in.buffer.Credit(now, &j.Packets, j.Attached()*j.Datagram)
	m.Hop.MaxCredit = credit
	return fits || now-m.AcceptedAt >= longestHold
}

// placed returns the job that a packet names, or nil.
func (in *ingress) placed(now packet.Time, token wire.Token, l *link.Link) *job.Job {
	j := in.jobs.Get(token)
	if l != nil && in.placer.dueAt != packet.Never && (j == nil || j.Roster.Count < j.Size) {
		in.placer.place(now) // the packet has overtaken the timer that gathers news of its job
		j = in.jobs.Get(token)
	}
	return j
}

// jobOf returns the job that a new packet is to be carried for, or counts it as dropped.
func (in *ingress) jobOf(now packet.Time, d *wire.Data, l *link.Link) *job.Job {
	j := in.placed(now, d.Token, l)
	if j == nil || !carries(j, d) {
		in.drops[packet.Unreachable]++
		return nil
	}
	if l != nil {
		in.policy.Learn(j, d.Level)
	}
	return j
}
