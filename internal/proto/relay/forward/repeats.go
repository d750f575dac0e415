package forward

import "github.com/braid-collectives/braid/wire"

// rememberedResults span several queue targets of a link's packets. A copy that comes later still only costs its bytes.
const rememberedResults = 1024

// repeats knows the results that have lately been delivered, so that one which came two ways reaches the ranks once.
type repeats struct {
	seen *[rememberedResults]resultID // nil until there are any
}

type resultID struct {
	token     wire.Token
	operation wire.Operation
	block     wire.Block
	leader    wire.Rank
}

// note reports whether a result is a repeat, and remembers it.
func (r *repeats) note(id resultID) bool {
	if r.seen == nil {
		r.seen = new([rememberedResults]resultID)
	}
	const golden = 0x9e3779b97f4a7c15
	start := (uint64(id.token) + uint64(id.operation)<<16 + uint64(id.leader)) * golden >> 32
	slot := &r.seen[(start+uint64(id.block))%rememberedResults]
	repeat := *slot == id
	*slot = id
	return repeat
}
