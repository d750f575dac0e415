package wire

import "fmt"

// Collective is the kind of an operation.
type Collective uint8

// The collectives. Send and Recv pass between two ranks, outside the sequence of operations.
const (
	AllReduce Collective = iota + 1
	Barrier
	Broadcast
	Reduce
	ReduceScatter
	AllGather
	Gather
	Scatter
	AllToAll
	Send
	Recv
)

func (c Collective) String() string {
	if c < AllReduce || c > Recv {
		return fmt.Sprintf("collective(%d)", uint8(c))
	}
	return [...]string{
		"AllReduce", "Barrier", "Broadcast", "Reduce", "ReduceScatter", "AllGather", "Gather", "Scatter", "AllToAll", "Send", "Recv",
	}[c-AllReduce]
}

const (
	maxCount     = 1<<48 - 1
	signatureLen = 14
)

// Signature is everything that all ranks must agree on in one call. Fields that a collective does not use
// are zero, except that a Barrier has the type Uint8.
type Signature struct {
	// Count is the number of elements. Where a buffer has a part for each rank, it is that of one part.
	Count      uint64
	Tag        Tag
	Root       Rank
	Collective Collective
	Type       Type
	Op         Op
	// Reproducible asks for bits that do not depend on the order of adding. It goes with Sum and Avg of floats.
	Reproducible bool
	// Code is the one that the call asks for. It must shorten Op on Type, and does not go with Reproducible.
	Code Code
	// Waived says that the values travel as they are all the same. No call has it: the ranks agree on it by measuring.
	Waived bool
}

// Called returns the signature as its call had it.
func (s Signature) Called() Signature {
	s.Waived = false
	return s
}

// Coding is the code in which the values travel.
func (s Signature) Coding() Code {
	if s.Waived {
		return NoCode
	}
	return s.Code
}

func (s Signature) valid() bool {
	switch {
	case s.Collective < AllReduce || s.Collective > Recv || s.Root != 0 && !s.Rooted():
		return false
	case s.Code != NoCode || s.Waived:
		return s.Reduces() && s.Code.Shortens(s.Op, s.Type) && !s.Reproducible
	case s.Collective == Barrier:
		return s == Signature{Collective: Barrier, Type: Uint8}
	case s.Reduces():
		return s.Op.ValidFor(s.Type) && (!s.Reproducible || s.Op.NeedsExact(s.Type))
	}
	return s.Type.Valid() && s.Op == 0 && !s.Reproducible
}

// Reduces reports whether partials carry values. If not, they only say that their ranks are ready.
func (s Signature) Reduces() bool { return s.Collective.reduces() }

// reduces is for the methods that run for every packet. Calling s.Reduces there would copy the Signature just after
// it was stored byte by byte, which stalls the processor.
func (c Collective) reduces() bool { return c == AllReduce || c == Reduce || c == ReduceScatter }

// Rooted reports whether the collective has a root.
func (s Signature) Rooted() bool {
	return s.Collective == Broadcast || s.Collective == Reduce || s.Collective == Gather || s.Collective == Scatter
}

// Pairwise reports whether each value has one sender and one receiver, and so goes straight between them.
func (s Signature) Pairwise() bool { return s.Collective >= Gather }

// WideSize is the number of bytes that one element takes while it is being reduced.
func (s Signature) WideSize() int {
	if s.Reproducible {
		return s.Type.ExactSize()
	}
	return s.Type.WideSize()
}

// BlockLen is the number of bytes in a block of so many elements: a merged one if wide, or else a rank's own or a result.
func (s Signature) BlockLen(elements int, wide bool) int {
	switch code := s.Coding(); {
	case code != NoCode && wide:
		return code.Wider().Len(elements)
	case code != NoCode:
		return code.Len(elements)
	case wide:
		return elements * s.WideSize()
	}
	return elements * s.Type.Size()
}

// PayloadLen is the number of bytes in so many elements that are not wide, in blocks of the given width.
func (s Signature) PayloadLen(elements, width int) int {
	if s.Coding() == NoCode {
		return elements * s.Type.Size()
	}
	return elements/width*s.BlockLen(width, false) + s.BlockLen(elements%width, false)
}

// Width is the most elements in a block if no payload is to have more than so many bytes, nor any sum more than a frame.
func (s Signature) Width(payload int) int {
	room := payload / s.BlocksPerDatagram()
	if code := s.Coding(); code != NoCode {
		return max(1, min(code.fit(room), MaxFrame/s.WideSize()))
	}
	return max(1, room/s.Type.Size())
}

// BlocksPerDatagram is how many blocks of a valid type travel together when they are not wide.
func (s Signature) BlocksPerDatagram() int {
	if !s.Collective.reduces() {
		return 1
	}
	if s.Code != NoCode && !s.Waived {
		return 2
	}
	t := &types[s.Type%typeCodes]
	if s.Reproducible && t.float {
		return exactWords * t.growth
	}
	return t.growth
}

// Span returns the first element and the number of elements of a run of blocks, each of width elements.
// In a collective that does not reduce, block 0 is empty and the elements start in block 1.
func (s Signature) Span(first Block, blocks, width int) (offset uint64, elements int) {
	if !s.Collective.reduces() {
		if first == 0 {
			return 0, 0
		}
		first--
	}
	offset = min(uint64(first)*uint64(width), s.Count)
	return offset, int(min(uint64(blocks*width), s.Count-offset))
}

// Blocks is the number of blocks in the operation, or in each of its parts. There is always a block 0, to
// carry the signature.
func (s Signature) Blocks(width int) Block {
	n := Block((s.Count + uint64(width) - 1) / uint64(width))
	if !s.Reduces() {
		return n + 1
	}
	return max(n, 1)
}

// Finishable reports whether a switch could finish the operation: all ranks get one result, and each block is a
// datagram by itself. Reproducible sums are left to the leader, which treats a pair of ranks differently, and so are coded ones.
func (s Signature) Finishable(width int) bool {
	reduces := (s.Collective == AllReduce || s.Collective == Reduce) && !s.Reproducible && s.Coding() == NoCode
	return s.Collective == Barrier || reduces && (s.BlocksPerDatagram() == 1 || s.Count <= uint64(width))
}

func (s Signature) operation() string {
	op, values := s.Op.String(), fmt.Sprintf("%d %v", s.Count, s.Type)
	if s.Reproducible {
		op = "reproducible " + op
	}
	if s.Code != NoCode {
		values += " coded as " + s.Code.String()
	}
	switch s.Collective {
	case AllReduce:
		return fmt.Sprintf("%s on %s", op, values)
	case Reduce:
		return fmt.Sprintf("Reduce by %s of %s to rank %d", op, values, s.Root)
	case ReduceScatter:
		return fmt.Sprintf("ReduceScatter by %s of %s for each rank", op, values)
	case Broadcast:
		return fmt.Sprintf("Broadcast of %s from rank %d", values, s.Root)
	case AllGather:
		return fmt.Sprintf("AllGather of %s from each rank", values)
	case Gather:
		return fmt.Sprintf("Gather of %s from each rank to rank %d", values, s.Root)
	case Scatter:
		return fmt.Sprintf("Scatter of %s for each rank from rank %d", values, s.Root)
	case AllToAll:
		return fmt.Sprintf("AllToAll of %s for each rank", values)
	case Send, Recv:
		return fmt.Sprintf("%v of %s", s.Collective, values)
	}
	return s.Collective.String()
}

func (s Signature) append(dst []byte) []byte {
	dst = le.AppendUint64(dst, s.Count|uint64(s.Root)<<48)
	dst = le.AppendUint32(dst, uint32(s.Tag))
	return append(dst, uint8(s.Collective)<<4|uint8(s.Type), bit(s.Waived)<<7|uint8(s.Code)<<5|uint8(s.Op)<<1|bit(s.Reproducible))
}

func parseSignature(b []byte) (Signature, bool) {
	s := Signature{
		Count: le.Uint64(b) & maxCount, Root: Rank(le.Uint16(b[6:])), Tag: Tag(le.Uint32(b[8:])),
		Collective: Collective(b[12] >> 4), Type: Type(b[12] % typeCodes), Op: Op(b[13] >> 1 & 15), Reproducible: b[13]&1 != 0,
		Code: Code(b[13] >> 5 & 3), Waived: b[13]>>7 != 0,
	}
	return s, s.valid()
}
