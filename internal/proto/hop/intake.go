package hop

import "github.com/braid-collectives/braid/wire"

// Intake returns the first number that has not arrived from the neighbour, and whether any later one has.
func (h *Hop) Intake() (next wire.Seq, gap bool) { return h.in.next, h.in.next != h.in.end }
