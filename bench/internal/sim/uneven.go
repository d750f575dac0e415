package sim

import (
	"math/rand/v2"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

const miscounted = "error of a call with a part of the wrong length"

// vary gives some calls on integers a bitwise or logical op, and some that copy parts of unequal lengths. Such a call
// has the buffers of the even one, and uses the beginning of each part.
func (c *call) vary(r *rand.Rand, sig *wire.Signature) {
	switch {
	case sig.Reduces() && !sig.Type.Float() && r.IntN(2) == 0:
		sig.Op = wire.BitAnd + wire.Op(r.IntN(int(wire.LastOp-wire.BitAnd)+1))
	case (sig.Pairwise() || sig.Collective == wire.AllGather) && sig.Count > 0 && r.IntN(4) > 0:
		c.uneven, c.inPlace = true, false
	}
}

var zeroEighths = [wire.LastOp + 1]uint64{wire.And: 1, wire.Or: 7, wire.Xor: 4}

// sparse returns a value that is 0 often enough for a logical op to have both results.
func sparse(op wire.Op, bits uint64) uint64 {
	if bits>>32%8 < zeroEighths[op] {
		return 0
	}
	return bits
}

// length is the bytes that one rank sends to another. It leaves room for one more element.
func (c *call) length(from, to int) int {
	sig := c.signature
	switch {
	case sig.Collective == wire.Gather && to != int(sig.Root), sig.Collective == wire.Scatter && from != int(sig.Root):
		return 0
	case sig.Collective == wire.AllGather:
		to = 0
	}
	r := rand.New(rand.NewPCG(uint64(c.index), uint64(from<<16|to)))
	return pick(r, 0, r.IntN(int(sig.Count)), int(sig.Count)-1) * sig.Type.Size()
}

// slot returns a rank's part of a buffer, which may be a single part for all, or empty.
func (c *call) slot(buffer []byte, rank int) []byte {
	if len(buffer) <= int(c.signature.Count)*c.signature.Type.Size() {
		return buffer
	}
	return c.part(buffer, rank)
}

// parts cuts up the buffers. A rank that miscounts expects one more element of the root, or else sends it one more.
func (c *call) parts() *collective.Parts {
	out, in := make([][]byte, c.size), make([][]byte, c.size)
	for r := range c.size {
		out[r], in[r] = c.slot(c.src, r)[:c.length(c.rank, r)], c.slot(c.dst, r)[:c.length(r, c.rank)]
	}
	if c.miscounts {
		wrong := &in[c.signature.Root]
		if len(c.dst) == 0 {
			wrong = &out[c.signature.Root]
		}
		*wrong = (*wrong)[:len(*wrong)+c.signature.Type.Size()]
	}
	return collective.NewParts(wire.Rank(c.rank), out, in)
}

// trim returns what the even call would give, less what is beyond each part's length.
func (c *call) trim(even []byte) []byte {
	dst := make([]byte, len(even))
	for r := range c.size {
		copy(c.slot(dst, r), c.slot(even, r)[:c.length(r, c.rank)])
	}
	return dst
}
