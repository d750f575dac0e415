package collective

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// frameHandles are a message's handles on the frames that use its buffer as their payload, by block: a Send's are sent
// from Src, and a stream reads a Recv's into Dst. All are taken back before the message ends.
type frameHandles []packet.Borrowed

// of returns the handle of a block, or nil.
func (h frameHandles) of(b wire.Block) *packet.Borrowed {
	if b == 0 || b > wire.Block(len(h)) {
		return nil
	}
	return &h[b-1]
}

// takeBack makes the hop let go of a block.
func (h frameHandles) takeBack(b wire.Block) {
	if handle := h.of(b); handle != nil {
		handle.Return()
	}
}

func (h frameHandles) takeBackAll() {
	for i := range h {
		h[i].Return()
	}
}
