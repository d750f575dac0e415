package collective

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/wire"
)

const wideSize = 4 // of a float32, in which coded values are added

// The coder converts between the tensors of coded operations and what travels. A value is rounded at its own rank, and
// the sum at its leader, whose own values go in as they are. Every rank, the leader too, then decodes the same bytes.
//
// Encoding a block again gives the same bytes, so a Feedback holds whichever copy of a partial is admitted.
type coder struct {
	*Config
	wide, unwanted, coded []byte // reused: a block as float32, one of a result that has no Dst, and a datagram
}

func resized(b *[]byte, n int) []byte {
	*b = slices.Grow((*b)[:0], n)[:n]
	return *b
}

// A span is one block of an operation's Src.
type span struct {
	block           wire.Block
	first, elements int
}

func (s span) of(tensor []byte, size int) []byte { return tensor[s.first*size:][:s.elements*size] }

// span returns a block of a leader's. It is empty beyond the last.
func (op *Operation) span(leader wire.Rank, b wire.Block) span {
	offset, elements := op.sig.Span(b, 1, op.width)
	if op.sig.Collective == wire.ReduceScatter {
		offset += uint64(leader) * op.sig.Count
	}
	return span{b, int(offset), elements}
}

// spans yields the blocks of the datagram that begins with the given one, each with its part of the coded payload.
func (op *Operation) spans(leader wire.Rank, first wire.Block, payload []byte, yield func(s span, coded []byte)) {
	for b := first; len(payload) > 0; b++ {
		s := op.span(leader, b)
		n := op.sig.BlockLen(s.elements, false)
		yield(s, payload[:n])
		payload = payload[n:]
	}
}

// payloadLen is the length of the coded datagram that begins with a block.
func (l *layout) payloadLen(first wire.Block) int {
	_, elements := l.sig.Span(first, l.per, l.width)
	return l.sig.PayloadLen(elements, l.width)
}

// partial returns this rank's values for a datagram, until the next call.
func (c *coder) partial(op *Operation, leader wire.Rank, first wire.Block) []byte {
	payload := resized(&c.coded, op.payloadLen(first))
	op.spans(leader, first, payload, func(s span, coded []byte) { c.round(op, s, coded, c.own(op, s)) })
	return payload
}

// own returns a block of Src as float32, with what is fed back.
func (c *coder) own(op *Operation, s span) []byte {
	raw, k := s.of(op.Src, op.sig.Type.Size()), c.Kernels.Of(op.sig)
	switch {
	case op.Feedback != nil:
		values := s.of(op.Feedback.next, wideSize)
		k.Load(values, raw)
		k.Merge(values, s.of(op.Feedback.Errors, wideSize))
		return values
	case op.sig.Type == wire.Float32:
		return raw
	}
	values := resized(&c.wide, s.elements*wideSize)
	k.Load(values, raw)
	return values
}

// round encodes a block. With a Feedback the values are its next, and what rounding leaves out remains there.
func (c *coder) round(op *Operation, s span, coded, values []byte) {
	codec := c.Kernels.Codec(op.sig.Code)
	if op.Feedback == nil {
		codec.Encode(coded, values, kernel.AtRandom(uint64(c.Self.Token), uint64(op.number), uint64(c.Self.Rank), uint64(s.first)))
		return
	}
	codec.Encode(coded, values, kernel.Nearest)
	codec.Subtract(values, coded)
	op.Feedback.see(wire.Float32, values)
}

// total adds the leader's own values to the sum of the others' in a block, and returns it.
func (c *coder) total(op *Operation, r *reduction, s span) []byte {
	sum := r.sums[s.block-r.first].Payload
	c.Kernels.Of(op.sig).Merge(sum, c.own(op, s))
	return sum
}

// result makes the payload of a datagram's result at its leader.
func (c *coder) result(op *Operation, r *reduction, first wire.Block, payload []byte) {
	op.spans(r.leader, first, payload, func(s span, coded []byte) {
		sum := c.total(op, r, s)
		values := sum
		if op.Feedback != nil {
			values = s.of(op.Feedback.next, wideSize)
		}
		c.Kernels.For(wire.Float32, op.sig.Op).Finish(values, sum, c.Size)
		c.round(op, s, coded, values)
		if op.Feedback != nil && op.sig.Op == wire.Avg { // it will be divided again
			scale(values, float32(c.Size))
		}
		r.dropSum(s.block)
	})
}

func scale(values []byte, by float32) {
	for ; len(values) > 0; values = values[wideSize:] {
		binary.LittleEndian.PutUint32(values, math.Float32bits(by*float32At(values)))
	}
}

// keep finishes a datagram of a ReduceScatter, whose result does not travel and so is not coded.
func (c *coder) keep(op *Operation, r *reduction, first wire.Block) {
	for b := first; b < min(first+wire.Block(op.per), op.blocks); b++ {
		s, dst := op.span(r.leader, b), op.part(op.Dst, b, 1)
		if s.elements == 0 {
			return
		}
		sum := c.total(op, r, s)
		c.Kernels.For(wire.Float32, op.sig.Op).Finish(sum, sum, c.Size)
		c.narrow(op.sig.Type, dst, sum)
		if op.Feedback != nil {
			clear(s.of(op.Feedback.next, wideSize))
			op.Feedback.see(op.sig.Type, dst)
		}
		r.dropSum(b)
	}
}

// store decodes a result into Dst. A rank that has none still looks at it for its Feedback.
func (c *coder) store(op *Operation, leader wire.Rank, first wire.Block, payload []byte) {
	t, wanted := op.sig.Type, len(op.Dst) > 0
	if !wanted && op.Feedback == nil {
		return
	}
	op.spans(leader, first, payload, func(s span, coded []byte) {
		dst := resized(&c.unwanted, s.elements*t.Size())
		if wanted {
			dst = s.of(op.Dst, t.Size())
		}
		if t == wire.Float32 {
			c.Kernels.Codec(op.sig.Code).Decode(dst, coded)
		} else {
			values := resized(&c.wide, s.elements*wideSize)
			c.Kernels.Codec(op.sig.Code).Decode(values, coded)
			c.narrow(t, dst, values)
		}
		if op.Feedback != nil {
			op.Feedback.see(t, dst)
		}
	})
}

// narrow rounds sums to the element type. A scale rounds the largest halves up to the next power of two, or to the largest
// float32, and that must not pass for an overflow.
func (c *coder) narrow(t wire.Type, dst, values []byte) {
	c.Kernels.For(t, wire.Sum).Finish(dst, values, 1)
	if t == wire.Float32 || kernel.Finite(t, dst) {
		return
	}
	infinity, limit := kernel.ToBFloat16(float32(math.Inf(1))), float64(math.MaxFloat32)
	if t == wire.Float16 {
		infinity, limit = kernel.ToFloat16(float32(math.Inf(1))), 1<<16
	}
	for i := range len(dst) / 2 {
		h := binary.LittleEndian.Uint16(dst[2*i:])
		if h<<1 == infinity<<1 && math.Abs(float64(float32At(values[wideSize*i:]))) <= limit {
			binary.LittleEndian.PutUint16(dst[2*i:], h-1)
		}
	}
}

func float32At(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) }

// succeed follows an operation that has asked for a code.
func (c *coder) succeed(op *Operation) {
	c.Counters.Coded[op.sig.Coding()] += uint64(len(op.Src))
	if !op.coded() {
		return
	}
	c.Counters.Saved += uint64(max(0, len(op.Src)-op.travels()))
	if op.Feedback != nil {
		op.Feedback.commit()
	}
}
