package sim

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

const (
	forgedPreamble = "a preamble"
	forgedStreamed = "a frame on a stream"
	forgedSegments = "a frame in segments"
)

// preambleOf parses what a Stream is about to write, if that begins with a whole preamble.
func preambleOf(parts [][]byte) (p wire.Preamble, head wire.Data, ok bool) {
	ok = len(parts) > 0 && p.Parse(parts[0], &head) == nil
	return p, head, ok
}

func appendStreamed(dst []byte, size int, p wire.Preamble, d *wire.Data) []byte {
	preamble := make([]byte, wire.PreambleLen)
	p.Length, p.CRC = len(d.Payload), wire.PayloadCRC(d.Payload)
	p.Put(preamble, size, &d.HopHeader, &d.Label)
	return slices.Concat(dst, preamble, d.Payload)
}

func encodeSegment(s *wire.Segment, part []byte) []byte {
	datagram := append(make([]byte, wire.SegmentHeaderLen), part...)
	s.PutHeader(datagram, wire.PayloadCRC(part))
	return datagram
}

// intrude puts a forgery before a preamble on its way to a rank.
func (f *forger) intrude(to *end, parts [][]byte) {
	p, d, ok := preambleOf(parts)
	if !ok || f.victimAt(to.owner.host) == nil || f.Float64() >= f.data {
		return
	}
	if p.Length == 0 || f.IntN(8) == 0 {
		f.forged[forgedPreamble]++
		f.perturb(&p)
		preamble := make([]byte, wire.PreambleLen)
		p.Put(preamble, f.size, &d.HopHeader, &d.Label)
		to.unread = append(to.unread, preamble...)
		return
	}
	f.forged[forgedStreamed]++
	f.changeData(&d)
	to.unread = appendStreamed(to.unread, f.size, p, &d)
}

// forgeSegment changes a segment's header. From one that has its frame's head, it makes up a whole frame instead.
func (f *forger) forgeSegment(along flow, sender wire.Sender, datagram []byte) []byte {
	var s wire.Segment
	if s.Parse(datagram) != nil {
		return nil
	}
	s.Sender, s.Seq = sender, s.Seq+wire.Seq(forgedAhead+f.IntN(256))
	var d wire.Data
	if s.Index+1 < s.Count || d.ParseContent(append(make([]byte, min(s.Offset(), s.Length)), s.Part...)) != nil {
		f.perturb(&s)
		return encodeSegment(&s, datagram[wire.SegmentHeaderLen:])
	}
	f.forged[forgedSegments]++
	f.changeData(&d)
	content := wire.AppendTrailer(d.Payload, f.size, &d.HopHeader, &d.Label)
	s.Length, s.Count = len(content), 1+len(content)/(wire.MaxDatagram/2)+f.IntN(3)
	content = append(content, make([]byte, s.Count)...)
	for s.Index = range s.Count {
		f.deliver(along, encodeSegment(&s, content[s.Offset():][:s.Stride()]))
		s.Seq++
	}
	return nil
}

// misfit turns a result into that of the same block in another cut of its operation, and reports whether there is one.
func misfit(d *wire.Data) bool {
	sig := d.Signature
	d.Width++
	if d.Kind != wire.KindResult || sig.Collective != wire.AllReduce || d.Short || d.Block >= sig.Blocks(int(d.Width)) {
		return false
	}
	_, elements := sig.Span(d.Block, sig.BlocksPerDatagram(), int(d.Width))
	d.Payload = bytes.Repeat([]byte{0x55}, elements*sig.Type.Size())
	return true
}

// sayOnNewStream gives a rank some bytes on a stream beside one that it has, and hangs up.
func sayOnNewStream(beside *end, from *wire.Data, said []byte) {
	s := beside.owner
	s.step(func() {
		stream := s.accept(from.Sender, &wire.Opening{To: wire.Rank(slices.IndexFunc(s.ranks, func(p *process) bool { return p.host == s.host }))})
		if stream == nil { // it has closed
			return
		}
		s.ends = append(s.ends, &end{owner: s, stream: stream, unread: said, arrived: len(said), ended: true, far: &end{owner: s, inward: beside.inward, closed: true}})
		stream.Connected(s.net.now, nil)
	})
}

// Other forgeries may spoil a result. These must not, though each comes just before the true one.
func TestResultsOfAnotherCutChangeNothing(t *testing.T) {
	for name, s := range map[string]Scenario{"datagrams": calm(3), "frames": streaming(3)} {
		t.Run(name, func(t *testing.T) { forgeAnotherCut(t, s) })
	}
}

func forgeAnotherCut(t *testing.T, s Scenario) {
	s.OnlyAllReduce, s.Operations = true, 4
	r, forged := newRun(s, nil), 0
	r.net.carry = func(along flow, datagram []byte) {
		var d wire.Data
		if s.Ways == nil && d.Parse(datagram) == nil && misfit(&d) {
			forged++
			d.Seq += forgedAhead
			r.net.send(along, wire.AppendData(nil, s.Ranks, &d.HopHeader, &d.Label, d.Payload, wire.PayloadCRC(d.Payload)))
		}
		r.net.send(along, withoutForgedRanges(datagram))
	}
	r.net.tap = func(to *end, parts [][]byte) {
		if p, d, ok := preambleOf(parts); ok && p.Length > 0 && misfit(&d) {
			forged++
			r.net.after(0, func() { sayOnNewStream(to, &d, appendStreamed(nil, s.Ranks, wire.Preamble{}, &d)) })
		}
	}
	require.NoError(t, r.guard(r.play))
	require.NoError(t, r.violation)
	require.Positive(t, forged)
	require.Positive(t, r.net.counts[malformed])
}
