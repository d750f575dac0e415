package relay

import (
	"bytes"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/nexthop"
	"github.com/braid-collectives/braid/wire"
)

// linkStreams is how many each end of a link dials, once it has a frame for one.
const linkStreams = 2

// frames is the ingress of frames, which come in segments or on streams. A frame's memory is its job's from the first
// byte. A stream cannot be given credit, so that of a job which has no room is ended: its frames then come in segments,
// which can.
type frames struct {
	*ingress
	pool *packet.Pool
	key  wire.Key // of the fabric
	data wire.Data
}

// wanted is how many streams a hop dials. It is ranks that dial their switch.
func (*frames) wanted(h *hop.Hop) int {
	if h.ToRank {
		return 0
	}
	return linkStreams
}

// accept returns a Stream for a member or a neighbour that has shown its key, or nil.
func (f *frames) accept(now packet.Time, key wire.Key, from wire.Sender, opening *wire.Opening) *hop.Stream {
	for _, l := range f.links.All() {
		if from.Switch && l.Hop.Self.Token == from.Token && bytes.Equal(key, f.key) {
			return l.Hop.AcceptStream(now, opening)
		}
	}
	if j, m := f.members.Heard(now, from); m != nil && bytes.Equal(key, j.Credential.Key) {
		return m.Hop.AcceptStream(now, opening)
	}
	return nil
}

func (f *frames) segment(now packet.Time, from packet.Path, datagram []byte) error {
	var s wire.Segment
	if err := s.Parse(datagram); err != nil {
		return err
	}
	h, l := f.neighbour(now, from, s.Sender)
	if h == nil {
		return nil
	}
	if l == nil && !h.Expects(&s) && !f.admitsRank(now, s.Sender) {
		return nil
	}
	h.Bytes.Received += uint64(len(datagram))
	f.upkeep.busy = true
	content, err := h.Assemble(now, &s, from.Marked, func(content *packet.Fragment) bool { return f.book(now, s.Token, l, content) }, &f.data)
	if content != nil {
		err = f.carry(now, l, &f.data)
		content.Release()
	}
	return err
}

func (f *frames) admitsRank(now packet.Time, from wire.Sender) bool {
	j := f.jobs.Get(from.Token)
	m := j.Member(from.Rank)
	if !f.admits(now, j, m) {
		f.drops[packet.Overflow]++
		return false
	}
	m.AcceptedAt = now
	return true
}

// book counts a frame that is about to come as its job's, and reports false if there is no such job, or no room.
func (f *frames) book(now packet.Time, token wire.Token, l *link.Link, content *packet.Fragment) bool {
	switch j := f.placed(now, token, l); {
	case j == nil:
		f.drops[packet.Unreachable]++
	case !f.buffer.Book(now, &j.Packets, content):
		f.drops[packet.Overflow]++
	default:
		return true
	}
	return false
}

// Place implements hop.Receiver.
func (f *frames) Place(now packet.Time, h *hop.Hop, head *wire.Data, length int) *packet.Fragment {
	claimed, l := f.neighbour(now, h.Path, head.Sender)
	if claimed != h || l == nil && !f.admitsRank(now, head.Sender) {
		return nil
	}
	content := f.pool.Get(&head.Label, length)
	if !f.book(now, head.Token, l, content) {
		content.Release()
		return nil
	}
	return content
}

// Frame implements hop.Receiver.
func (f *frames) Frame(now packet.Time, h *hop.Hop, d *wire.Data) {
	_, l := f.neighbour(now, h.Path, d.Sender)
	if l != nil {
		l.Heard(now)
	}
	f.upkeep.busy = true
	if err := f.carry(now, l, d); err != nil {
		f.drops.Unparsed(err)
	}
}

func (f *frames) carry(now packet.Time, l *link.Link, d *wire.Data) error {
	if d.HopLimit == 0 {
		return wire.ErrMalformed
	}
	if j := f.jobOf(now, d, l); j != nil {
		j.Carried = true
		f.merger.Receive(now, j, d, nexthop.Trip{From: l, Limit: int(d.HopLimit) - 1})
	}
	return nil
}

// carries reports whether a job may have a packet. Its datagram does not limit the blocks of frames.
func carries(j *job.Job, d *wire.Data) bool { return d.Frame && d.Within(j.Size) || j.Carries(d) }
