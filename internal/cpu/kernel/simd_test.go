package kernel

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/braid-collectives/braid/wire"
)

const (
	widestVector = 64
	// longest takes the widest unrolled loop round once, and then through every tail.
	longest = 2*4*widestVector + widestVector
	guard   = 0xa5
)

// A call is one method of a kernel, with the types of the slices that it writes and reads.
type call struct {
	name     string
	dst, src wire.Type
	run      func(k *Kernel, dst, src []byte)
}

func calls(t wire.Type) []call {
	return []call{
		{"Load", wideType(t), t, (*Kernel).Load},
		{"Merge", wideType(t), wideType(t), (*Kernel).Merge},
		{"MergeRaw", wideType(t), t, (*Kernel).MergeRaw},
		{"Finish", t, wideType(t), func(k *Kernel, raw, wide []byte) { k.Finish(raw, wide, 7) }},
	}
}

// A fence holds a slice at a chosen alignment between guard bytes.
type fence [widestVector + widestVector + longest + widestVector]byte

var emptyFence = fence(bytes.Repeat([]byte{guard}, len(fence{})))

func (f *fence) place(offset int, content []byte) []byte {
	*f = emptyFence
	inside := f[widestVector+offset:][:len(content)]
	copy(inside, content)
	return inside
}

// settleNaNs gives every NaN one pattern, where the package leaves the choice open.
func settleNaNs(c call, op wire.Op, b []byte) {
	l, float := layouts[c.dst]
	if !float || op == wire.Min || op == wire.Max || c.name == "Load" || c.name == "Finish" {
		return
	}
	for i := range len(b) / c.dst.Size() {
		if l.isNaN(element(c.dst, b, i)) {
			copy(b[i*c.dst.Size():], pack(c.dst, l.sign()-1))
		}
	}
}

// lengthsAndOffsets visits every count with several alignments, which between them cover them all.
// The lengths below one vector, where only tails run, get every alignment.
func lengthsAndOffsets(t wire.Type, visit func(count, offset int)) {
	for count := 0; count*t.WideSize() <= longest; count++ {
		stride := 13
		if count*t.WideSize() <= widestVector {
			stride = 1
		}
		for offset := count % stride; offset < widestVector; offset += stride {
			visit(count, offset)
		}
	}
}

func TestEveryLengthAndAlignmentMatchesScalar(t *testing.T) {
	eachKernel(t, supported, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		r := rand.New(rand.NewPCG(uint64(typ), uint64(op)))
		for _, c := range calls(typ) {
			compareCall(t, r, c, k, typ, op)
		}
	})
}

func compareCall(t *testing.T, r *rand.Rand, c call, k *Kernel, typ wire.Type, op wire.Op) {
	before, input := mixed(r, c.dst, 2*longest), mixed(r, c.src, 2*longest)
	after := bytes.Clone(before)
	c.run(Scalar().For(typ, op), after, input)
	var dst, src, wantDst, wantSrc fence
	lengthsAndOffsets(typ, func(count, offset int) {
		first, srcOffset := r.IntN(longest), r.IntN(widestVector)
		part := func(b []byte, t wire.Type) []byte { return b[first*t.Size():][:count*t.Size()] }
		got, want := dst.place(offset, part(before, c.dst)), wantDst.place(offset, part(after, c.dst))
		wantSrc.place(srcOffset, part(input, c.src))
		c.run(k, got, src.place(srcOffset, part(input, c.src)))
		if dst != wantDst {
			settleNaNs(c, op, got)
			settleNaNs(c, op, want)
		}
		if dst != wantDst || src != wantSrc {
			t.Fatalf("%s of %d elements at offsets %d and %d:\ndst  %x\nwant %x\nsrc  %x\nwant %x",
				c.name, count, offset, srcOffset, dst, wantDst, src, wantSrc)
		}
	})
}

func TestFinishInPlace(t *testing.T) {
	eachKernel(t, supported, func(t *testing.T, k *Kernel, typ wire.Type, op wire.Op) {
		sums := mixed(rand.New(rand.NewPCG(3, 4)), wideType(typ), longest/typ.WideSize())
		results := make([]byte, longest/typ.WideSize()*typ.Size())
		Scalar().For(typ, op).Finish(results, sums, 3)
		for count := range longest / typ.WideSize() {
			wide := bytes.Clone(sums[:count*typ.WideSize()])
			raw := wide[:count*typ.Size()]
			k.Finish(raw, wide, 3)
			if !bytes.HasPrefix(results, raw) {
				t.Fatalf("%d elements:\ngot  %x\nwant %x", count, raw, results[:len(raw)])
			}
		}
	})
}
