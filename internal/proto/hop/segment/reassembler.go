package segment

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// maxUnfinished bounds the bytes of the frames that a Reassembler has some segments of. It is two of a group's largest windows.
const maxUnfinished = 16 << 20

// A Reassembler puts the frames of one hop together. It must be given each segment only once, so it only has to count.
// The zero value is ready.
type Reassembler struct {
	frames []unfinished // oldest first
	bytes  int
}

type unfinished struct {
	first                  wire.Seq
	length, count, missing int
	content                *packet.Fragment // nil if there was no memory for it: its segments are then thrown away
}

// find returns the index of a segment's frame, or -1.
func (r *Reassembler) find(s *wire.Segment) int {
	for i := len(r.frames) - 1; i >= 0; i-- {
		if u := &r.frames[i]; u.first == s.Seq-wire.Seq(s.Index) && u.length == s.Length && u.count == s.Count {
			return i
		}
	}
	return -1
}

// Expects reports whether some of a segment's frame has come already, so that it needs no more memory.
func (r *Reassembler) Expects(s *wire.Segment) bool { return r.find(s) >= 0 }

// Admits reports whether there is room for a segment.
func (r *Reassembler) Admits(s *wire.Segment) bool {
	return r.bytes+s.Length <= maxUnfinished && len(r.frames) < ack.MaxSpan || r.Expects(s)
}

// Add takes in a segment that is admitted. If that completes its frame, it reads the frame into d, and returns its fragment for
// the caller to release. Unless keep is nil, it is shown the memory for each new frame, and may have the frame thrown away.
func (r *Reassembler) Add(s *wire.Segment, pool *packet.Pool, keep func(*packet.Fragment) bool, d *wire.Data) (*packet.Fragment, error) {
	i := r.find(s)
	if i < 0 {
		i = len(r.frames)
		r.begin(s, pool.Get(&wire.Label{}, s.Length), keep)
	}
	u := &r.frames[i]
	content := u.content
	if content != nil && len(s.Part) > 0 {
		copy(content.Payload[s.Offset():], s.Part)
	}
	u.missing--
	if u.missing > 0 {
		return nil, nil
	}
	r.bytes -= u.length
	r.frames = slices.Delete(r.frames, i, i+1)
	if content == nil {
		return nil, nil
	}
	err := d.ParseContent(content.Payload)
	if err == nil && d.Sender != s.Sender {
		err = wire.ErrMalformed
	}
	if err != nil {
		content.Release()
		return nil, err
	}
	content.Label, content.Payload = d.Label, d.Payload
	d.Buffer = content
	return content, nil
}

func (r *Reassembler) begin(s *wire.Segment, content *packet.Fragment, keep func(*packet.Fragment) bool) {
	if keep != nil && !keep(content) {
		content.Release()
		content = nil
	}
	r.frames = append(r.frames, unfinished{s.Seq - wire.Seq(s.Index), s.Length, s.Count, s.Count, content})
	r.bytes += s.Length
}

// Close lets go of the unfinished frames.
func (r *Reassembler) Close() {
	for _, u := range r.frames {
		u.content.Release()
	}
	*r = Reassembler{}
}
