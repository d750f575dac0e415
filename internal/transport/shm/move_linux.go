//go:build !portable

package shm

import "github.com/braid-collectives/braid/wire"

// A movement is a collective that only copies: one part from each sender to each receiver.
type movement struct {
	*Call
	size             int  // of a part, in bytes
	fromRoot, toRoot bool // it is the only sender, or the only receiver
	personal         bool // a sender has another part for each receiver
}

func movementOf(c *Call) movement {
	return movement{
		Call: c, size: int(c.Count) * c.Type.Size(),
		fromRoot: c.Collective == wire.Broadcast || c.Collective == wire.Scatter, toRoot: c.Collective == wire.Gather,
		personal: c.Collective == wire.Scatter || c.Collective == wire.AllToAll,
	}
}

func (m *movement) sends(r int) bool { return !m.fromRoot || r == int(m.Root) }

func (m *movement) receives(r int) bool { return !m.toRoot || r == int(m.Root) }

// offset is where in a sender's buffer the part for a receiver is, if parts are width bytes apart.
func (m *movement) offset(receiver, width int) int {
	if m.personal {
		return receiver * width
	}
	return 0
}

// into is where a receiver puts a sender's part.
func (m *movement) into(sender int) []byte {
	if m.fromRoot {
		return m.Dst
	}
	return piece(m.Dst, sender, m.size)
}

// own is the part that a rank has for itself.
func (m *movement) own(r int) []byte { return m.Src[m.offset(r, m.size):][:m.size] }

// move passes a piece of every part through the slots in each step. Senders fill the next slot while
// receivers empty this one.
func (e *Engine) move(c *Call) error {
	m := movementOf(c)
	width := slotSize(e.Size)
	if m.personal {
		width /= e.Size
	}
	for i := range max(1, ceil(m.size, width)) {
		switch {
		case m.sends(e.Rank) && m.personal:
			e.postParts(m.Src, m.size, i, width)
		case m.sends(e.Rank):
			copy(e.next().data, piece(m.Src, i, width))
		}
		if err := e.step(); err != nil {
			return err
		}
		for r, s := range e.posted() {
			switch {
			case !m.sends(r) || !m.receives(e.Rank):
			case r == e.Rank:
				copy(piece(m.into(r), i, width), piece(m.own(r), i, width))
			default:
				copy(piece(m.into(r), i, width), s.data[m.offset(e.Rank, width):])
			}
		}
	}
	return nil
}

// postParts fills the next slot with the i-th piece of each other rank's part of src.
func (e *Engine) postParts(src []byte, size, i, width int) {
	for r := range e.Size {
		if r != e.Rank {
			copy(e.next().data[r*width:], piece(piece(src, r, size), i, width))
		}
	}
}
