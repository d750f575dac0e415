package sim

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/braid-collectives/braid/wire"
)

// A perturber changes the fields of packets, mostly to values near those of an honest one, or near a limit.
type perturber struct {
	*rand.Rand
	size  int
	cards []wire.Card // of the processes that exist: the network has no other addresses
}

func (p *perturber) number(old uint64) uint64 {
	switch p.IntN(8) {
	case 0:
		return p.Uint64N(3)
	case 1, 2:
		return old + p.Uint64N(7) - 3
	case 3:
		return p.Uint64N(uint64(p.size) + 2)
	case 4:
		return old + p.Uint64N(600)
	case 5:
		return 1<<p.IntN(64) - p.Uint64N(2)
	case 6:
		return math.MaxUint64 - p.Uint64N(3)
	}
	return p.Uint64() >> p.IntN(64)
}

func (p *perturber) someRanks() (ranks []wire.Rank) {
	share := p.Float64() * 1.2
	for r := range p.size + p.IntN(8)/7 {
		if p.Float64() < share {
			ranks = append(ranks, wire.Rank(r))
		}
	}
	return ranks
}

func (p *perturber) set() (set wire.RankSet) {
	for _, r := range p.someRanks() {
		only := wire.Only(r)
		set.Add(&only)
	}
	return set
}

func (p *perturber) signature(old wire.Signature) wire.Signature {
	s := old
	if p.IntN(2) == 0 {
		s.Collective = wire.AllReduce + wire.Collective(p.IntN(int(wire.Recv)))
	}
	if p.IntN(2) == 0 || !s.Type.Valid() {
		s.Type = anyType(p.Rand)
	}
	if p.IntN(2) == 0 {
		s.Count = p.number(s.Count) % (1 << 48)
	}
	s.Root, s.Op, s.Reproducible = 0, 0, false
	s.Code, s.Waived = wire.NoCode, false
	switch {
	case s.Collective == wire.Barrier:
		s.Type, s.Count = wire.Uint8, 0
	case s.Reduces():
		s.Op = pick(p.Rand, wire.Sum, wire.Sum, wire.Max, wire.Prod)
		s.Reproducible = s.Op.NeedsExact(s.Type) && p.IntN(2) == 0
	}
	if code := pick(p.Rand, old.Code, wire.Code(p.IntN(4))); code.Shortens(s.Op, s.Type) {
		s.Code, s.Waived, s.Reproducible = code, p.IntN(4) == 0, false
	}
	if s.Rooted() {
		s.Root = wire.Rank(p.IntN(p.size))
	}
	return s
}

// change alters one field somewhere in v. Through reflection, it also reaches the fields that a packet is given later.
func (p *perturber) change(v reflect.Value) {
	switch old := v.Addr().Interface().(type) {
	case *wire.RankSet:
		*old = p.set()
	case *[]wire.Rank:
		*old = p.someRanks()
	case *wire.Signature:
		*old = p.signature(*old)
	case *wire.Card:
		*old = pick(p.Rand, p.cards...)
		old.Rails = slices.Clone(old.Rails)
		p.changeByKind(v)
	case *netip.AddrPort:
		*old = pick(p.Rand, p.cards...).Rails[0].Addr
	case *time.Duration:
		*old = time.Duration(p.number(uint64(*old)) & math.MaxInt64)
	default:
		p.changeByKind(v)
	}
}

func (p *perturber) changeByKind(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.CanUint():
		v.SetUint(p.number(v.Uint()))
	case v.CanInt(): // a length or a size
		v.SetInt(int64(p.number(uint64(v.Int())) % wire.MaxDatagram))
	case kind == reflect.String:
		v.SetString(pick(p.Rand, "", "x", "hung-outside"))
	case kind == reflect.Struct && v.NumField() > 0:
		if field := v.Field(p.IntN(v.NumField())); field.CanSet() {
			p.change(field)
		}
	case kind == reflect.Pointer && v.IsNil():
		v.Set(reflect.New(v.Type().Elem()))
		p.fill(v.Elem())
	case kind == reflect.Pointer && p.IntN(8) == 0:
		v.SetZero()
	case kind == reflect.Pointer:
		p.change(v.Elem())
	case kind == reflect.Slice && (v.Len() == 0 || p.IntN(4) == 0):
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		p.fill(v.Index(v.Len() - 1))
	case kind == reflect.Slice && p.IntN(4) == 0:
		v.SetLen(p.IntN(v.Len()))
	case kind == reflect.Slice, kind == reflect.Array:
		p.change(v.Index(p.IntN(min(v.Len(), 4))))
	}
}

// fill makes something of a zero value.
func (p *perturber) fill(v reflect.Value) {
	switch zero := v.Addr().Interface().(type) {
	case *wire.Fault:
		zero.Cause = wire.Lost + wire.Cause(p.IntN(int(wire.Aborted)))
	case *wire.Call:
		zero.Signature = wire.Signature{Collective: wire.Barrier, Type: wire.Uint8}
	case *wire.Decision:
		zero.Epoch = wire.Epoch(p.Uint64())
	case *wire.Rail:
		zero.Addr = pick(p.Rand, p.cards...).Rails[0].Addr
	}
	for range 1 + p.IntN(4) {
		p.change(v)
	}
}

func (p *perturber) perturb(packet any) {
	for range 1 + p.IntN(3) {
		p.change(reflect.ValueOf(packet).Elem())
	}
}

// data changes a label, and gives it a payload of a length that suits it.
func (p *perturber) data(d *wire.Data) {
	if p.IntN(8) > 0 {
		p.perturb(&d.Label)
	}
	if d.Kind != wire.KindPartial && d.Kind != wire.KindResult {
		d.Kind = pick(p.Rand, wire.KindPartial, wire.KindResult)
	}
	sig := &d.Signature
	if p.IntN(6) == 0 { // a block that about fills the largest datagram, in one form or another
		d.Width = uint32(wire.MaxDatagram/pick(p.Rand, sig.Type.Size(), sig.WideSize()) + 16 - p.IntN(48))
		sig.Count = max(sig.Count, uint64(d.Width)*(uint64(d.Block)%64+1))
	}
	longest := 2 * wire.MaxDatagram
	if d.Frame && p.IntN(40) == 0 { // or the largest frame
		longest = wire.MaxFrame
		d.Width = uint32(longest/pick(p.Rand, sig.Type.Size()*sig.BlocksPerDatagram(), sig.WideSize()) + 1 - p.IntN(3))
		sig.Count = max(sig.Count, uint64(d.Width)*(uint64(d.Block)%64+1))
	}
	d.Width = max(d.Width, 1)
	d.Block %= sig.Blocks(int(d.Width))

	_, one := sig.Span(d.Block, 1, int(d.Width))
	_, all := sig.Span(d.Block, sig.BlocksPerDatagram(), int(d.Width))
	length := sig.PayloadLen(pick(p.Rand, one, all), int(d.Width))
	switch {
	case d.Kind == wire.KindResult && sig.Collective == wire.ReduceScatter, d.Kind == wire.KindPartial && !sig.Reduces():
		length = 0
	case d.Kind == wire.KindResult:
		length = sig.PayloadLen(all, int(d.Width))
	case d.Wide:
		length = sig.BlockLen(one, true)
	}
	d.Payload = append(slices.Clone(d.Payload), make([]byte, min(length, longest))...)[:min(length, longest)]
	for i := 0; length > 0 && i < p.IntN(8); i++ {
		d.Payload[p.IntN(len(d.Payload))] = byte(p.number(0))
	}
}
