package allreduce

import (
	"fmt"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// A call is a collective with its arguments. Unless err is set, they have been checked.
type call struct {
	signature wire.Signature
	dst, src  []byte    // nil where this rank has no use for one
	peer      wire.Rank // of a Send or Recv
	match     collective.Match
	parts     *collective.Parts // if they differ in length
	feedback  *Feedback
	err       error
}

// newCall describes a call whose count is the length of one.
func newCall[T Element](kind wire.Collective, one, dst, src []T) call {
	return call{signature: wire.Signature{Collective: kind, Type: typeOf[T](), Count: uint64(len(one))}, dst: bytesOf(dst), src: bytesOf(src)}
}

func (c call) isMessage() bool { return c.signature.Collective >= wire.Send }

// refuse keeps the first reason to refuse the call.
func (c call) refuse(format string, args ...any) call {
	name := c.signature.Collective.String()
	if c.signature.Collective == wire.AllReduce {
		name = c.signature.Op.String()
	}
	if c.err == nil {
		c.err = fmt.Errorf("allreduce: "+name+": "+format, args...)
	}
	return c
}

func (c call) by(g *Group, op Op) call {
	t, reduction := c.signature.Type, op.reduction()
	c.signature.Op = reduction
	switch {
	case reduction == wire.Avg && !t.Float():
		c.err = fmt.Errorf("allreduce: Avg on %v would have to round: use Sum, and divide by Size", t)
	case !reduction.ValidFor(t) && reduction.ValidFor(wire.Uint8):
		c.err = fmt.Errorf("allreduce: %v is for integers, and not for %v", reduction, t)
	case !reduction.ValidFor(t):
		c.err = fmt.Errorf("allreduce: %v is not one of OpSum, OpAvg, OpMin, OpMax, OpProd and the bitwise and logical ops", op)
	case g.process.Reproducible && !kernel.CanReproduce(t, reduction):
		c.err = fmt.Errorf("allreduce: %v on %v depends on the order of the ranks' values, and this group is Reproducible", op, t)
	default:
		c.signature.Reproducible = g.process.Reproducible && reduction.NeedsExact(t)
	}
	return c.coded(g, op)
}

func (c call) tagged(tag wire.Tag) call {
	c.signature.Tag = tag
	return c
}

func (c call) rooted(g *Group, root int) call {
	if root < 0 || root >= g.Size() {
		return c.refuse("root %d is not a rank of this group of %d", root, g.Size())
	}
	c.signature.Root = wire.Rank(root)
	return c
}

// alike checks buffers of one length.
func (c call) alike() call {
	size := c.signature.Type.Size()
	switch {
	case len(c.dst) != len(c.src):
		return c.refuse("the lengths differ: dst has %d elements and src %d", len(c.dst)/size, len(c.src)/size)
	case overlap(c.dst, c.src) && !startsAt(c.dst, c.src, 0):
		return c.refuse("dst and src overlap in part: pass the same slice, or separate ones")
	}
	return c
}

// gathering checks that dst has a part for each rank, and src is one.
func (c call) gathering(g *Group) call { return c.parted(g, "dst", c.dst, "src", c.src) }

// scattering checks that src has a part for each rank, and dst is one.
func (c call) scattering(g *Group) call { return c.parted(g, "src", c.src, "dst", c.dst) }

func (c call) parted(g *Group, wholeName string, whole []byte, partName string, part []byte) call {
	size := c.signature.Type.Size()
	switch {
	case len(whole) != g.Size()*len(part):
		return c.refuse("%s has %d elements, and must have %d: as many as %s for each of %d ranks",
			wholeName, len(whole)/size, g.Size()*len(part)/size, partName, g.Size())
	case overlap(whole, part) && !startsAt(part, whole, g.Rank()*len(part)):
		return c.refuse("%s overlaps %s, and is not this rank's part of it", partName, wholeName)
	}
	return c
}
