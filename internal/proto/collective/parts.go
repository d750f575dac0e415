package collective

import (
	"encoding/binary"

	"github.com/braid-collectives/braid/wire"
)

// Parts are the buffers of a collective in which each pair of ranks has a length of its own, which only those two know.
//
// The ranks first sum one word. Each adds a hash of every length that it sends, and subtracts one of every length that
// it expects, so the sum is 0 if all pairs agree. Only then do values move. Otherwise the ranks tell each other
// their lengths, to name a pair that differs. So unlike lengths fail on all ranks, as unlike signatures do.
type Parts struct {
	Out, In [][]byte // by rank, this one included
	own     [8]byte
	sum     [8]byte
	unlike  []wire.Call // the first pair of which this rank has found that it differs
}

// NewParts takes what a rank sends to each, and where it puts what each sends.
func NewParts(self wire.Rank, out, in [][]byte) *Parts {
	p := &Parts{Out: out, In: in}
	var balance uint64
	for r := range out {
		balance += hashLength(self, wire.Rank(r), len(out[r])) - hashLength(wire.Rank(r), self, len(in[r]))
	}
	binary.LittleEndian.PutUint64(p.own[:], balance)
	return p
}

// hashLength is one to one for each pair, so a single pair that differs always shows.
func hashLength(from, to wire.Rank, bytes int) uint64 {
	return mix(mix(uint64(from)<<16|uint64(to)|1<<32) + uint64(bytes))
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Sum returns the Dst and Src of the operation, whose signature is an Uneven one.
func (p *Parts) Sum() (dst, src []byte) { return p.sum[:], p.own[:] }

// Balance is this rank's term of that sum.
func (p *Parts) Balance() uint64 { return binary.LittleEndian.Uint64(p.own[:]) }

func (p *Parts) agreed() bool { return p.sum == [8]byte{} }

// compare notes the length that a rank sends to this one.
func (p *Parts) compare(sig wire.Signature, from, self wire.Rank, bytes int) {
	if p.unlike == nil && bytes != len(p.In[from]) {
		p.unlike = UnlikeParts(sig, from, self, bytes, len(p.In[from]))
	}
}

// UnlikeParts describes the calls of a sender and a receiver that differ in the length of a part.
func UnlikeParts(sig wire.Signature, from, to wire.Rank, sent, expected int) []wire.Call {
	return []wire.Call{
		{Signature: sig.PartFor(to, sent), Ranks: []wire.Rank{from}},
		{Signature: sig.PartFrom(from, expected), Ranks: []wire.Rank{to}},
	}
}

// Length is that of a call's longer buffer, or of all the parts that it sends or receives.
func (op *Operation) Length() int {
	if op.Parts == nil {
		return max(len(op.Dst), len(op.Src))
	}
	var out, in int
	for r := range op.Parts.Out {
		out += len(op.Parts.Out[r])
		in += len(op.Parts.In[r])
	}
	if op.Signature.Even().Collective == wire.AllGather {
		return in
	}
	return max(out, in)
}
