package kernel

import (
	"maps"

	"github.com/braid-collectives/braid/wire"
)

// ops holds one loop for each way of combining elements.
type ops struct{ sum, min, max, prod loop }

func (o ops) of(op wire.Op) loop {
	return [...]loop{wire.Sum: o.sum, wire.Avg: o.sum, wire.Min: o.min, wire.Max: o.max, wire.Prod: o.prod}[op]
}

// routines holds one type's loops. Only floats have avg, and only halves the fields after it.
type routines struct {
	merge    ops
	avg      finisher
	widen    loop
	mergeRaw ops
	narrow   loop
}

// newSet takes the scalar routines of each type that faster lacks.
func newSet(name string, faster map[wire.Type]routines, exact map[wire.Type]tallyRoutines, codecs codecs) *Set {
	s, types := &Set{name: name, codecs: codecs}, scalarRoutines()
	maps.Copy(types, faster)
	for t := wire.Int8; t.Valid(); t++ {
		r, ok := types[t]
		if !ok || t.Float() && exact[t].load == nil {
			panic("kernel: " + t.String() + " lacks its row in scalarRoutines or scalarTallies")
		}
		for op := wire.Sum; op <= wire.LastOp; op++ {
			if op.ValidFor(t) {
				s.kernels[t][op] = r.kernel(t, op)
			}
		}
	}
	for t, r := range exact {
		for _, op := range []wire.Op{wire.Sum, wire.Avg} {
			s.exact[t][op] = r.kernel(t, op, s.For(t, wire.Sum).merge)
		}
	}
	return s
}

func (r routines) kernel(t wire.Type, op wire.Op) Kernel {
	if op >= wire.BitAnd {
		return bitKernel(t, op)
	}
	k := Kernel{
		load:     func(wide, raw []byte) { copy(wide, raw) },
		merge:    r.merge.of(op),
		mergeRaw: r.merge.of(op),
		finish:   func(raw, wide []byte, _ int) { copy(raw, wide) },
		wordMask: t.WideSize() - 1,
		growth:   t.WideSize() / t.Size(),
	}
	if k.growth > 1 {
		k.load, k.mergeRaw = r.widen, r.mergeRaw.of(op)
		k.finish = func(raw, wide []byte, _ int) { r.narrow(raw, wide) }
	}
	if op == wire.Avg {
		k.finish = r.avg
	}
	return k
}
