package collective

import (
	"cmp"
	"math/bits"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

const (
	// wantedStripes keeps the time in which an operation's first stripe fills the path, and its last leaves it, a small
	// part of the whole.
	wantedStripes = 32
	windowBytes   = 2 << 20        // before it is scaled
	maxStripes    = 256            // stripes in a window, however short they are
	maxInFlight   = 4 * maxStripes // and however it is scaled
	minStripe     = 8              // datagrams, unless the operation has fewer
)

const (
	// largeBytes make an operation large: it takes the epoch's Way, and is timed to choose the next.
	largeBytes = 128 << 10
	// A window holds at least minFrames, so that every hop has one while others are being added, and two for each
	// leader; but frames are shortened to keep it to frameWindowBytes.
	minFrames        = 16
	frameWindowBytes = 8 << 20
)

// Geometry shrinks datagrams, stripes and windows, so that tests meet their boundaries often. It must be
// the same on all ranks. Zero fields have the values of the protocol.
type Geometry struct {
	Datagram int // bytes
	Stripe   int // datagrams; at most 64
	Window   int // datagrams
	Large    int // bytes
	// ShareFrom is hop.Port's.
	ShareFrom int
}

// Terms are what the ranks of an epoch have agreed on.
type Terms struct {
	Datagram   int
	Merging    bool // there is a switch
	Encrypt    bool
	MinStripes int // that a window is to hold, or 0
	PoolNICs   int // of the switches, if all ranks share each; otherwise 0
	Transports steer.Transports
}

// PoolStripes is how many stripes a window should hold where there are several switches, or one on a server. Each takes in its stripes
// from every rank at once, and the others' links idle unless that is a small part of a window.
func PoolStripes(ranks, datagram int) int { return min(8*ranks, windowBytes/datagram/minStripe) }

// A grid is how an epoch cuts up its operations. All ranks have the same.
type grid struct {
	ranks   int
	payload int // bytes
	stripe  int // datagrams, at most
	window  int // datagrams

	transports steer.Transports
	large, run int // bytes: of the least large operation, and of the frame that fills a run with its segments
	minStripes int // in a window
}

func newGrid(ranks int, terms Terms, small Geometry) grid {
	datagram := terms.Datagram
	if terms.PoolNICs > 0 {
		terms.MinStripes = max(terms.MinStripes, PoolStripes(ranks, datagram))
	}
	g := grid{
		ranks: ranks, payload: (datagram - wire.DataHeaderLen(ranks)) &^ 7, stripe: packet.RunLength(datagram), window: windowBytes / datagram,
		large: cmp.Or(small.Large, largeBytes), minStripes: terms.MinStripes, transports: terms.Transports,
	}
	segment := datagram - wire.SegmentHeaderLen
	if terms.Encrypt {
		g.payload -= wire.SealLen
		segment -= wire.SealLen
	}
	g.run = cmp.Or(small.Stripe, hop.SegmentRun(datagram)) * segment
	if small.Window > 0 {
		g.window = small.Window
	}
	if !terms.Merging {
		// Each leader takes in a stripe from every rank at once. Keep that to a quarter of a window.
		g.stripe = min(g.stripe, max(minStripe, g.window/(4*ranks)))
	}
	if small.Stripe > 0 {
		g.stripe = small.Stripe
	}
	g.stripe = min(g.stripe, max(1, g.window/max(1, terms.MinStripes)))
	return g
}

// A layout is how one operation is cut into blocks and stripes.
type layout struct {
	number wire.Operation
	sig    wire.Signature
	ranks  int
	width  int // elements in a block
	per    int // blocks in a datagram
	blocks wire.Block
	full   wire.Block // blocks in a stripe
	offset wire.Block // 1 if block 0 is a stripe by itself, and 0 if not
	parts  uint64     // as many as ranks where each leads its own part of the buffer, and otherwise 1
	frames bool       // what is called a datagram here is a frame, and a stripe by itself
}

// layout cuts an operation into blocks that fit datagrams.
func (g *grid) layout(number wire.Operation, sig wire.Signature) layout {
	return g.cut(number, sig, sig.Width(g.payload), false)
}

// frameBytes is the longest payload of a Way's frames. With its trailer it fills whole runs, or a part of one.
func (g *grid) frameBytes(way steer.Way) int {
	return max(g.payload, min(g.run<<way.Size>>steer.RunSize-wire.DataHeaderLen(g.ranks)-1, wire.MaxFrame))
}

// framesOf cuts an operation into frames of about equal length, of which every rank leads as many, unless the Way is
// Pipelined and that would make them shorter than a run: a short frame costs nearly as much CPU time. It also returns the
// positions that each takes in the window. A block is whole groups of a code, and so whole cache lines.
func (g *grid) framesOf(number wire.Operation, sig wire.Signature, way steer.Way) (l layout, positions int) {
	longest := g.frameBytes(way)
	inWindow := min(max(minFrames, 2*g.ranks, g.minStripes, windowBytes/longest), maxStripes)
	longest = min(longest, frameWindowBytes/inWindow)

	widest, per := uint64(sig.Width(longest)), uint64(sig.BlocksPerDatagram())
	count, turn := max(1, sig.Count), uint64(1)
	if sig.Collective == wire.AllReduce || sig.Collective == wire.Reduce {
		turn = uint64(g.ranks)
	}
	frames := ceil(ceil(count, per*widest), turn) * turn
	if way.Pipelined {
		run := uint64(sig.Width(g.frameBytes(steer.Way{Size: steer.RunSize})))
		frames = min(frames, ceil(count, per*min(widest, run)))
	}
	width := ceil(max(ceil(count, per*frames), uint64(sig.Width(minStripe*g.payload))), wire.CodeGroup) * wire.CodeGroup
	return g.cut(number, sig, int(min(width, widest)), true), max(1, g.window/inWindow)
}

func (g *grid) cut(number wire.Operation, sig wire.Signature, width int, frames bool) layout {
	l := layout{number: number, sig: sig, ranks: g.ranks, width: width, per: sig.BlocksPerDatagram(), parts: 1, frames: frames}
	l.blocks = sig.Blocks(l.width)
	switch {
	case sig.Pairwise():
		l.blocks = 1 // the values go in transfers
	case sig.Collective == wire.AllGather || sig.Collective == wire.ReduceScatter:
		l.parts = uint64(g.ranks)
	}
	l.full = wire.Block(l.per) * g.stripeFor(ceil(l.blocks, wire.Block(l.per)), wire.Block(l.parts))
	if frames {
		l.full = wire.Block(l.per)
	}
	if !sig.Reduces() {
		l.offset = 1
	}
	return l
}

// stripeFor returns the length of the stripes of an operation that has so many datagrams in each of so many parts.
// Every rank leads about as much.
func (g *grid) stripeFor(datagrams, parts wire.Block) wire.Block {
	longest := min(max(datagrams*parts/wantedStripes, 2*minStripe), wire.Block(g.stripe))
	leaders := wire.Block(g.ranks) / parts
	turns := ceil(datagrams, leaders*longest)
	return min(max(ceil(datagrams, leaders*turns), minStripe), longest)
}

func ceil[T int | uint64 | wire.Block](a, b T) T { return (a + b - 1) / b }

func (l *layout) coded() bool { return l.sig.Coding() != wire.NoCode }

// stripes is the number of stripes.
func (l *layout) stripes() uint64 {
	return uint64(l.offset) + uint64(ceil(l.blocks-l.offset, l.full))*l.parts
}

// indexOf is the number of the stripe that holds a block. Where there are parts, the leader says of which.
func (l *layout) indexOf(b wire.Block, leader wire.Rank) uint64 {
	if b < l.offset {
		return 0
	}
	behind := (uint64(l.number) + uint64(l.offset)) % l.parts
	return uint64(l.offset) + uint64((b-l.offset)/l.full)*l.parts + (uint64(leader)+l.parts-behind)%l.parts
}

// A stripe is a run of blocks with one leader.
type stripe struct {
	first     wire.Block
	blocks    int
	datagrams int
	leader    wire.Rank
}

// stripe returns the i-th stripe. The leader of stripe 0 depends on the operation's number alone,
// so unlike calls always meet there.
func (l *layout) stripe(i uint64) stripe {
	s := stripe{blocks: 1, datagrams: 1, leader: wire.Rank((uint64(l.number) + i) % uint64(l.ranks))}
	if i < uint64(l.offset) {
		return s
	}
	if l.sig.Collective == wire.Broadcast {
		s.leader = l.sig.Root
	}
	s.first = l.offset + wire.Block((i-uint64(l.offset))/l.parts)*l.full
	s.blocks = int(min(l.full, l.blocks-s.first))
	s.datagrams = (s.blocks + l.per - 1) / l.per
	return s
}

// all is the mask of the stripe's datagrams.
func (s *stripe) all() uint64 { return ^uint64(0) >> (64 - s.datagrams) }

// part returns the part of a tensor that a run of blocks covers.
func (l *layout) part(tensor []byte, first wire.Block, blocks int) []byte {
	offset, elements := l.sig.Span(first, blocks, l.width)
	size := l.sig.Type.Size()
	return tensor[offset*uint64(size):][:elements*size]
}

// partOf returns a rank's part of a buffer that has one for each.
func (l *layout) partOf(buffer []byte, r wire.Rank) []byte {
	n := len(buffer) / l.ranks
	return buffer[int(r)*n:][:n]
}

func (l *layout) label(kind wire.Kind, s *stripe, datagram int, ranks *wire.RankSet) wire.Label {
	return wire.Label{
		Kind: kind, Operation: l.number, Signature: l.sig, Block: s.first + wire.Block(datagram*l.per),
		Width: uint32(l.width), Frame: l.frames, Leader: s.leader, Ranks: *ranks,
	}
}

// pop removes the lowest bit of a mask that is not zero, and returns its number.
func pop(mask *uint64) int {
	i := bits.TrailingZeros64(*mask)
	*mask &= *mask - 1
	return i
}
