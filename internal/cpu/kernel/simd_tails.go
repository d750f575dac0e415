//go:build (amd64 || arm64) && !purego

package kernel

import "github.com/braid-collectives/braid/wire"

// withTails completes r, whose loops take three whole vectors of tallies at a time and leave the rest alone.
func (r tallyRoutines) withTails(tails tallyRoutines, t wire.Type) tallyRoutines {
	size, tallySize, lanes := t.Size(), t.ExactSize(), vectorBytes/t.WideSize()
	whole := func(wide []byte) int { return len(wide) / (3 * vectorBytes) * lanes }
	join := func(vectors, tail loop, srcSize int) loop {
		return func(wide, src []byte) {
			vectors(wide, src)
			tail(wide[whole(wide)*tallySize:], src[whole(wide)*srcSize:])
		}
	}
	joined := tallyRoutines{join(r.load, tails.load, size), join(r.merge, tails.merge, tallySize), join(r.mergeRaw, tails.mergeRaw, size), tails.finish}
	if r.finish != nil {
		joined.finish = func(raw, wide []byte, divisor int) {
			r.finish(raw, wide, divisor)
			tails.finish(raw[whole(wide)*size:], wide[whole(wide)*tallySize:], divisor)
		}
	}
	return joined
}
