package wire

import "math/bits"

// Offsets in a data header. Fields of varying length follow the fixed ones, the block first.
const (
	seqAt     = 20
	notesAt   = 24
	setFormAt = 26
	lengthsAt = 27
	leaderAt  = 28
	widthAt   = 30
	callAt    = 32
	blockAt   = 34
)

const (
	// maxDataFields is a datagram's header with each field at its longest, but for the rank set.
	maxDataFields = blockAt + 2*countLen + 8 + rootAndTagLen
	// maxDataHeader is for the head of a frame, which has one more byte of width.
	maxDataHeader = maxDataFields + 1 + maxRuns*runLen

	// The parts of an encoded Signature, in their order. The rest is the call: its collective, type and op.
	countLen      = 6
	rootAndTagLen = 6
)

// The bits of the byte at lengthsAt. Below them are the lengths of the count and of the operation.
const (
	hasRootAndTag = 1 << 5
	isFrame       = 1 << 6
	isShort       = 1 << 7
)

// A setForm is how a data header gives its rank set.
type setForm uint8

const (
	senderAlone setForm = iota
	rankRange
	rankRangeButLeader
	firstBitmap // of 4 bytes, and each next form 4 more

	firstRuns = firstBitmap + bitmapRanks/32 // one run, and each next form one more
	setForms  = firstRuns + maxRuns

	setFormMask = 1<<5 - 1
)

func (f setForm) len() int {
	switch {
	case f == senderAlone:
		return 0
	case f < firstBitmap:
		return 4
	case f < firstRuns:
		return 4 * int(f-firstBitmap+1)
	}
	return runLen * int(f-firstRuns+1)
}

// A shape is which fields a data header has, and how long they are. It does not depend on a block that exists, so the
// datagrams of a stripe are equally long, and the kernel can send them as one batch.
type shape struct {
	set     setForm
	lengths uint8
}

func shapeIn(header []byte) shape {
	return shape{setForm(header[setFormAt] & setFormMask), header[lengthsAt]}
}

// shapeOf returns the shortest that holds a label.
func shapeOf(size int, sender Rank, l *Label) shape {
	count := uint8(bits.Len64((l.Signature.Count|uint64(l.Block))&maxCount|1)+7) / 8
	operation := uint8(bits.Len(uint(bits.Len64(uint64(l.Operation)|1)-1) / 8))
	lengths := count | operation<<3 | hasRootAndTag*bit(l.Signature.Root != 0 || l.Signature.Tag != 0)
	return shape{setFormOf(size, sender, l), lengths | isFrame*bit(l.Frame) | isShort*bit(l.Short)}
}

// setFormOf gives all of a job's bitmaps one length, so that sums of different ranks can share a batch too.
func setFormOf(size int, sender Rank, l *Label) setForm {
	s := &l.Ranks
	if s.runs == 1 && s.mask[0] == 1<<(sender%64) && s.first[0] == uint16(sender/64) && s.last[0] == s.first[0] {
		return senderAlone
	}
	if size > 32 && s.runs > 0 {
		first, last := s.bounds()
		switch gaps := int(last-first) + 1 - s.Len(); {
		case gaps == 0:
			return rankRange
		case gaps == 1 && first < l.Leader && l.Leader < last && !s.Has(l.Leader):
			return rankRangeButLeader
		}
	}
	if size > bitmapRanks || s.runs == 1 && runLen < setLen(size) {
		return firstRuns + setForm(max(1, s.runs)-1)
	}
	return firstBitmap + setForm(max(1, setLen(size)/4)-1)
}

func (s shape) valid() bool { return s.set < setForms && s.countLen() >= 1 && s.countLen() <= countLen }

// countLen is the length of the count, and of the block.
func (s shape) countLen() int { return int(s.lengths & 7) }

func (s shape) operationLen() int { return 1 << (s.lengths >> 3 & 3) }

func (s shape) has(flag uint8) bool { return s.lengths&flag != 0 }

// len is that of the whole header.
func (s shape) len() int {
	return blockAt + 2*s.countLen() + s.operationLen() + rootAndTagLen*int(bit(s.has(hasRootAndTag))) + int(bit(s.has(isFrame))) + s.set.len()
}

func (f setForm) append(dst []byte, s *RankSet) []byte {
	switch f {
	case senderAlone:
		return dst
	case rankRange, rankRangeButLeader:
		first, last := s.bounds()
		return le.AppendUint16(le.AppendUint16(dst, uint16(first)), uint16(last))
	}
	if f < firstRuns {
		return s.appendBitmap(dst, f.len())
	}
	return s.appendRuns(dst, f.len()/runLen)
}

// parse reads the set of a packet whose sender and leader are known.
func (f setForm) parse(b []byte, d *Data) bool {
	switch f {
	case senderAlone:
		d.Ranks = Only(d.Rank)
		return true
	case rankRange, rankRangeButLeader:
		first, last := Rank(le.Uint16(b)), Rank(le.Uint16(b[2:]))
		d.Ranks = rangeOf(first, last)
		leader := Only(d.Leader)
		return first <= last && (f == rankRange || d.Ranks.Remove(&leader))
	}
	if f < firstRuns {
		d.Ranks.parseBitmap(b)
		return true
	}
	return d.Ranks.parseRuns(b)
}

// appendUint appends the low n bytes of v.
func appendUint(dst []byte, v uint64, n int) []byte {
	for range n {
		dst = append(dst, uint8(v))
		v >>= 8
	}
	return dst
}

func uintOf(b []byte) (v uint64) {
	for i, digit := range b {
		v |= uint64(digit) << (8 * i)
	}
	return v
}
