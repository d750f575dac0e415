package relay

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A source is where the last data packet came from, if it was of a known job and passed all checks. The rest of its
// run then needs none of them. It holds for one reading of the clock, and until a job or hop ends.
type source struct {
	addr netip.AddrPort
	at   packet.Time
	hop  *hop.Hop // nil if there is no such packet
	link *link
	job  *job
}

func (s *Switch) receiveData(from packet.Path, datagram []byte) error {
	d, src := &s.data.Data, &s.source
	if err := s.data.Parse(datagram); err != nil {
		return err
	}
	known := s.data.Like && src.hop != nil && src.at == s.now && src.addr == from.Remote
	h, l, j := src.hop, src.link, src.job
	if !known {
		h, l = s.neighbour(from, d.Sender)
		if j, src.hop = s.jobs[d.Token], nil; h == nil {
			return nil
		}
		if j != nil && (!d.Within(j.size) || d.HopLimit == 0 || !j.carries(d)) || d.Shared {
			return wire.ErrMalformed
		}
	}
	if l == nil && !s.buffer.admits(s.now, j, j.members[d.Rank]) {
		s.stats.Drops[packet.Overflow]++
		return nil
	}
	h.Bytes.Received += uint64(len(datagram))
	if from.Marked {
		h.Mark(s.now, &d.HopHeader)
	}
	if s.busy = true; !h.Accept(s.now, &d.HopHeader) {
		return nil
	}
	if !known {
		if j = s.jobOf(d, j, l); j == nil {
			return nil
		}
		*src = source{from.Remote, s.now, h, l, j}
	}
	if l == nil {
		j.members[d.Rank].acceptedAt = s.now
	}
	j.carried, s.trip = true, trip{job: j, from: l, limit: int(d.HopLimit) - 1}
	if d.Kind == wire.KindResult {
		s.split(j, d)
	} else {
		s.merge(j, d)
	}
	s.trip = freshTrip
	return nil
}

// jobOf returns the job that a new packet is to be carried for, or counts it as dropped.
func (s *Switch) jobOf(d *wire.Data, j *job, l *link) *job {
	if l != nil && s.placeAt != packet.Never && (j == nil || j.served < j.size) {
		s.place() // the packet has overtaken the timer that gathers news of its job
		j = s.jobs[d.Token]
	}
	if j == nil || !d.Within(j.size) || !j.carries(d) {
		s.stats.Drops[packet.Unreachable]++
		return nil
	}
	if l != nil {
		s.learnLevel(j, d.Level)
	}
	return j
}
