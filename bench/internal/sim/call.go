package sim

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/wire"
)

// A call is one rank's part in one operation.
type call struct {
	epoch      wire.Epoch
	index      int
	rank, size int
	peer       int // of a Send or Recv
	match      collective.Match
	uneven     bool // its parts differ in length
	miscounts  bool // one of those
	signature  wire.Signature
	rounds     bool // its sums are inexact, so they depend on the order of arrival
	dst, src   []byte
	region     []byte // that holds both
	inPlace    bool
	long       bool // it is the Scenario's LongCall
	feedsBack  bool // if it asks for a code
	feedback   *collective.Feedback
	returned   bool
	tensors    tensors
}

// tensors remembers inputs and their reductions, since every rank's check needs those of all. None is ever written.
type tensors map[tensorKey][]byte

type tensorKey struct {
	epoch             wire.Epoch
	index, size, rank int // rank is -1 for the reduction
	signature         wire.Signature
}

func (c *call) remembered(rank int, compute func() []byte) []byte {
	key := tensorKey{c.epoch, c.index, c.size, rank, c.signature}
	if c.tensors[key] == nil {
		c.tensors[key] = compute()
	}
	return c.tensors[key]
}

func anyType(r *rand.Rand) wire.Type { return wire.Int8 + wire.Type(r.IntN(int(wire.LastType))) }

// newCall makes the index-th call of an epoch. Signatures repeat from one epoch to the next and values do
// not, so a packet that slipped from one into another would fit, and show.
func newCall(s Scenario, g *rank.Group, index int, blunder bool) *call {
	return drawCall(s, &call{epoch: g.Epoch(), index: index, rank: g.Rank(), size: g.Size()}, blunder)
}

// drawCall completes a call of which only the place is known.
func drawCall(s Scenario, c *call, blunder bool) *call {
	index := c.index
	r := rand.New(rand.NewPCG(s.Seed, 100+uint64(index)))
	c.inPlace = r.IntN(2) == 0
	sig := wire.Signature{Collective: wire.AllReduce, Type: anyType(r), Op: pick(r, wire.Sum, wire.Sum, wire.Sum, wire.Avg, wire.Min, wire.Max, wire.Prod)}
	payload := s.typicalDatagram() - wire.DataHeaderLen(c.size)
	sig.Count = uint64(r.IntN(1 + pick(r, 0, 1, 4, 12, 40)*s.stretch()*payload/sig.Type.Size()))
	if !sig.Op.ValidFor(sig.Type) {
		sig.Op = wire.Sum
	}
	kind := r.IntN(16)
	if s.OnlyAllReduce {
		kind = -1
	}
	switch kind {
	case 0:
		sig = wire.Signature{Collective: wire.Barrier, Type: wire.Uint8}
	case 1, 2:
		sig.Collective = wire.Broadcast
	case 3:
		sig.Type, sig.Op, c.rounds = wire.Float32, wire.Sum, true
	case 4, 5, 6, 7, 8, 9:
		sig.Collective = pick(r, wire.Reduce, wire.ReduceScatter, wire.ReduceScatter, wire.AllGather, wire.AllGather, wire.Gather, wire.Scatter, wire.AllToAll)
		sig.Count /= uint64(min(c.size, 3))
	}
	root := wire.Rank(r.IntN(64) % c.size)
	if sig.Rooted() {
		sig.Root = root
	}
	if !sig.Reduces() {
		sig.Op = 0
	}
	sig.Reproducible = r.IntN(3) == 0 && sig.Op.NeedsExact(sig.Type)
	if s.Varied && !s.OnlySmallSums {
		c.vary(rand.New(rand.NewPCG(s.Seed, 2<<32+uint64(index))), &sig)
	}
	if s.Codes {
		c.addCode(rand.New(rand.NewPCG(s.Seed, 1<<32+uint64(index))), &sig)
	}
	if s.OnlySmallSums {
		sig, c.rounds = wire.Signature{Collective: wire.AllReduce, Type: wire.Float32, Op: wire.Sum, Count: uint64(payload / 4 * (1 + r.IntN(2)))}, true
	}
	if s.Long != nil && index >= s.Long.Index && index <= s.Long.Index+s.Long.Further && sig.Collective != wire.Barrier {
		c.long = true
		sig.Count = uint64(s.Long.Bytes / sig.Type.Size())
		if sig.Collective == wire.ReduceScatter || sig.Collective == wire.AllGather || sig.Collective == wire.AllToAll {
			sig.Count /= uint64(c.size)
		}
	}
	c.signature = sig
	c.miscounts = blunder && c.uneven && r.IntN(4) > 0
	if blunder && !c.miscounts {
		c.uneven = false
		c.signature = unlike(r, sig, c.size)
	}
	return c
}

// allocate makes the buffers that this rank has a use for: in place, one inside the other, where that is allowed.
func (c *call) allocate(memory *callerMemory) {
	input, out := c.own(), len(c.expected())
	c.region = memory.take(out + len(input))
	c.dst, c.src = c.region[:out:out], append(c.region[out:out], input...)
	switch kind := c.signature.Collective; {
	case kind == wire.AllToAll || len(c.dst) == 0 || len(c.src) == 0:
		c.inPlace = false
	case kind == wire.Broadcast || c.inPlace && len(c.dst) == len(c.src):
		c.dst, c.inPlace = c.src, true
	case c.inPlace && len(c.dst) < len(c.src):
		c.dst = c.part(c.src, c.rank)
	case c.inPlace:
		c.src = append(c.part(c.dst, c.rank)[:0], c.src...)
	}
}

func (c *call) part(whole []byte, rank int) []byte {
	n := len(whole) / c.size
	return whole[rank*n:][:n]
}

func unlike(r *rand.Rand, sig wire.Signature, size int) wire.Signature {
	switch how := r.IntN(5); {
	case sig.Collective == wire.Barrier:
		sig.Collective, sig.Op = wire.AllReduce, wire.Sum
	case sig.Code != wire.NoCode && how < 3:
		sig.Code = map[bool]wire.Code{true: wire.CodeInt4, false: pick(r, wire.NoCode, wire.CodeInt8)}[sig.Code == wire.CodeInt8]
	case how == 0 && sig.Rooted():
		sig.Root = (sig.Root + 1) % wire.Rank(size)
	case how == 0 && sig.Op.NeedsExact(sig.Type):
		sig.Reproducible = !sig.Reproducible
	case how == 1 && sig.Reduces():
		sig.Op, sig.Reproducible = map[bool]wire.Op{true: wire.Max, false: wire.Min}[sig.Op == wire.Min], false
	case how == 2 && sig.Op < wire.BitAnd:
		sig.Type = map[bool]wire.Type{true: wire.Float16, false: wire.Float32}[sig.Type == wire.Float32]
	case how == 3 && sig.Collective < wire.Send:
		kind := map[bool]wire.Collective{true: wire.AllToAll, false: wire.AllGather}[sig.Collective == wire.AllGather]
		sig = wire.Signature{Collective: kind, Type: sig.Type, Count: sig.Count}
	default:
		sig.Count++
	}
	return sig
}

// inputCount is the number of elements in a rank's src.
func (c *call) inputCount(rank int) int {
	switch sig := c.signature; {
	case sig.Collective == wire.Scatter && rank != int(sig.Root):
		return 0
	case sig.Collective == wire.Scatter || sig.Collective == wire.ReduceScatter || sig.Collective == wire.AllToAll:
		return int(sig.Count) * c.size
	default:
		return int(sig.Count)
	}
}

// input is a rank's tensor. Integers are random, so any rank missed or doubled shows. Floats are small
// whole numbers, or for Prod powers of two, so that no order of arrival rounds.
func (c *call) input(rank int) []byte {
	if c.inputCount(rank) == 0 {
		return nil
	}
	return c.remembered(rank, func() []byte { return c.newInput(rank) })
}

// own is this rank's src.
func (c *call) own() []byte {
	if c.signature.Collective == wire.Recv {
		return nil
	}
	return c.input(c.rank)
}

func (c *call) newInput(rank int) []byte {
	r := rand.NewPCG(uint64(c.epoch), uint64(c.index)<<16+uint64(rank))
	t := c.signature.Type
	tensor := make([]byte, 0, c.inputCount(rank)*t.Size()+8)
	for i := range c.inputCount(rank) {
		bits := sparse(c.signature.Op, r.Uint64())
		value := float32(1 + bits%7)
		if c.signature.Code != wire.NoCode {
			value = c.codedValue(rank, i, bits)
		} else if c.rounds {
			value = 1 + float32(bits%1e6)/1e6
		} else if c.signature.Op == wire.Prod {
			value = [...]float32{0.5, 2, -1}[bits%3]
		}
		switch t {
		case wire.Float16:
			bits = uint64(kernel.ToFloat16(value))
		case wire.BFloat16:
			bits = uint64(kernel.ToBFloat16(value))
		case wire.Float32:
			bits = uint64(math.Float32bits(value))
		case wire.Float64:
			bits = math.Float64bits(float64(value))
		default:
			if t.Float() {
				panic("the simulator cannot make values of " + t.String())
			}
		}
		tensor = binary.LittleEndian.AppendUint64(tensor, bits)[:len(tensor)+t.Size()]
	}
	return tensor
}

// expected is this rank's dst as one process would compute it.
func (c *call) expected() (dst []byte) {
	switch sig := c.signature; {
	case sig.Collective == wire.Send || c.rank != int(sig.Root) && (sig.Collective == wire.Reduce || sig.Collective == wire.Gather):
	case sig.Collective == wire.Recv:
		return c.input(c.peer)
	case sig.Collective == wire.Broadcast:
		return c.input(int(sig.Root))
	case sig.Collective == wire.Scatter:
		return c.part(c.input(int(sig.Root)), c.rank)
	case sig.Collective == wire.ReduceScatter:
		return c.part(c.remembered(-1, c.reduced), c.rank)
	case sig.Reduces():
		return c.remembered(-1, c.reduced)
	default:
		for rank := range c.size {
			values := c.input(rank)
			if sig.Collective == wire.AllToAll {
				values = c.part(values, c.rank)
			}
			dst = append(dst, values...)
		}
	}
	return dst
}

// reduced uses the scalar kernels, in the order of the ranks.
func (c *call) reduced() []byte {
	sig, n := c.signature, c.inputCount(0)
	k, sum := kernel.Scalar().Of(sig), make([]byte, n*sig.WideSize())
	for rank := range c.size {
		k.Fold(sum, c.input(rank), false, rank == 0)
	}
	result := make([]byte, n*sig.Type.Size())
	k.Finish(result, sum, c.size)
	return result
}

func (c *call) right() bool {
	if c.signature.Code != wire.NoCode {
		return within(c.shortfall(c.dst), codedBound)
	}
	want := c.expected()
	if c.uneven {
		want = c.trim(want)
	}
	if !c.rounds || c.signature.Reproducible {
		return bytes.Equal(c.dst, want)
	}
	at := func(b []byte, i int) float64 { return float64(math.Float32frombits(binary.LittleEndian.Uint32(b[i:]))) }
	for i := 0; i < len(want); i += 4 {
		if off := math.Abs(at(c.dst, i) - at(want, i)); math.IsNaN(off) || off > 1e-3 {
			return false
		}
	}
	return true
}
