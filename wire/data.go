package wire

import "github.com/braid-collectives/braid/internal/cpu/crc"

// MaxBypass is the largest Label.Bypass.
const MaxBypass = 127

// DataHeaderLen is the room that a datagram must leave for its header, in a job of the given size. Most need far less.
func DataHeaderLen(size int) int { return maxDataFields + setLen(size) }

// HeaderLen is the length of the header that AppendData writes for a label from a sender.
func (l *Label) HeaderLen(size int, sender Rank) int { return shapeOf(size, sender, l).len() }

// Label says what a payload is. Unlike the rest of the header, it is the same on every hop.
type Label struct {
	Operation Operation
	Signature Signature
	Block     Block  // the first block in the payload
	Width     uint32 // elements in a full block, below 2^16, or 2^24 in a frame
	Leader    Rank
	Kind      Kind // KindPartial or KindResult
	Wide      bool // in a partial: the payload is one block, in the wide form
	Direct    bool // in a result: its leader used no switch, so delegates pass it from host to host
	// Bypass, in a partial, is how many ranks share the leader's host, and so send nothing by way of switches.
	Bypass uint8
	// Advice, in a result, is the leader's view of its paths, from 0 to 127: an lb.Advice.
	Advice uint8
	// Proposal, in a result that rank 0 leads, is how later operations are to travel, from 1 to 127; or else 0.
	Proposal uint8
	// Scale, in a result, is how often its leader would have the window doubled, from 0 to 7.
	Scale uint8
	// Frame says that blocks are up to MaxFrame long. A packet that has values then goes as Segments, or on a stream.
	Frame bool
	// Streamed, with Frame, asks each hop to use a stream if it has one.
	Streamed bool
	// Ranks are those whose values are in a partial, or those that a result is for.
	Ranks RankSet
	// Short marks an operation that a switch may finish. On a partial to a switch it says that the leader sends its
	// values there too; on one straight to the leader, that its rank takes no result from a switch any more; and on
	// a result, that a switch made it.
	Short bool
}

// HopHeader is the part of a data header that each hop writes anew.
type HopHeader struct {
	Sender
	Seq      Seq
	QP       uint8
	Level    uint8 // the job's service level, from a switch: 0 to 15
	HopLimit uint8 // how many more switches may pass the packet on: 0 to 15
	AckNow   bool  // the sender can send no more until it is acknowledged
	// Shared is set on a Result whose very bytes go to several ranks. Seq then has its place in a Numbering, which
	// gives each its number and QP.
	Shared bool
}

// Data is a parsed Partial or Result.
type Data struct {
	HopHeader
	Label
	Payload    []byte // part of the datagram
	PayloadCRC uint32
	// Buffer is the receiver's own handle on the memory of a frame's Payload, by which it can keep that without a copy.
	Buffer any
}

// PayloadCRC is the first half of a data packet's checksum, which serves every copy of the payload.
func PayloadCRC(payload []byte) uint32 { return crc.Update(0, payload) }

// AppendData appends a data packet of a job of the given size.
func AppendData(dst []byte, size int, hop *HopHeader, label *Label, payload []byte, payloadCRC uint32) []byte {
	start, s := len(dst), shapeOf(size, hop.Rank, label)
	sig := label.Signature.append(make([]byte, 0, signatureLen))
	dst = appendSender(dst, label.Kind, flagAckNow*bit(hop.AckNow)|flagShared*bit(hop.Shared), hop.Sender)
	dst = le.AppendUint32(append(dst, hop.QP, hop.Level<<4|hop.HopLimit), uint32(hop.Seq))
	dst = append(dst, (label.Advice|label.Bypass)<<1|bit(label.Wide || label.Direct), bit(label.Streamed)<<7|label.Proposal, label.Scale<<5|uint8(s.set), s.lengths)
	dst = le.AppendUint16(le.AppendUint16(dst, uint16(label.Leader)), uint16(label.Width))
	dst = append(dst, sig[signatureLen-2], sig[signatureLen-1])
	dst = appendUint(appendUint(dst, uint64(label.Block), s.countLen()), label.Signature.Count, s.countLen())
	dst = appendUint(dst, uint64(label.Operation), s.operationLen())
	if s.has(hasRootAndTag) {
		dst = append(dst, sig[countLen:][:rootAndTagLen]...)
	}
	if label.Frame {
		dst = append(dst, uint8(label.Width>>16))
	}
	dst = s.set.append(dst, &label.Ranks)
	le.PutUint32(dst[start+crcAt:], crc.Update(payloadCRC, dst[start+checkedAt:]))
	return append(dst, payload...)
}

// Parse reads a data packet in place, and checks that its payload is what its label says.
func (d *Data) Parse(b []byte) (err error) {
	if d.Kind, d.Sender, err = Peek(b); err != nil {
		return err
	}
	if len(b) < blockAt || len(b) < headerLen(b) {
		return ErrTruncated
	}
	header := b[:headerLen(b)]
	d.Payload = b[len(header):]
	d.PayloadCRC, d.Buffer = PayloadCRC(d.Payload), nil
	if le.Uint32(b[crcAt:]) != crc.Update(d.PayloadCRC, header[checkedAt:]) {
		return ErrChecksum
	}
	if !d.parseHeader(header, len(d.Payload)) || d.Frame && len(d.Payload) > 0 {
		return ErrMalformed
	}
	return nil
}

// parseHeader reads an intact header, and reports whether it suits a payload of so many bytes.
func (d *Data) parseHeader(b []byte, payload int) bool {
	s := shapeIn(b)
	if !s.valid() || b[7]&FlagSealed != 0 {
		return false
	}
	d.AckNow, d.Shared = b[7]&flagAckNow != 0, b[7]&flagShared != 0
	d.QP, d.Level, d.HopLimit, d.Seq = b[18], b[19]>>4, b[19]&15, Seq(le.Uint32(b[seqAt:]))
	note := b[notesAt]
	if d.Kind == KindResult {
		d.Direct, d.Advice, d.Wide, d.Bypass = note&1 != 0, note>>1, false, 0
	} else {
		d.Wide, d.Bypass, d.Direct, d.Advice = note&1 != 0, note>>1, false, 0
	}
	d.Streamed, d.Proposal, d.Scale = b[notesAt+1]>>7 != 0, b[notesAt+1]&0x7f, b[setFormAt]>>5
	d.Short, d.Frame = s.has(isShort), s.has(isFrame)
	d.Leader, d.Width = Rank(le.Uint16(b[leaderAt:])), uint32(le.Uint16(b[widthAt:]))

	rest := b[blockAt:]
	next := func(n int) (field []byte) {
		field, rest = rest[:n], rest[n:]
		return field
	}
	var sig [signatureLen]byte
	copy(sig[countLen+rootAndTagLen:], b[callAt:])
	d.Block = Block(uintOf(next(s.countLen())))
	copy(sig[:], next(s.countLen()))
	d.Operation = Operation(uintOf(next(s.operationLen())))
	if s.has(hasRootAndTag) {
		copy(sig[countLen:], next(rootAndTagLen))
	}
	if d.Frame {
		d.Width |= uint32(next(1)[0]) << 16
	}
	var ok bool
	d.Signature, ok = parseSignature(sig[:])
	return ok && s.set.parse(rest, d) && d.consistent(payload)
}

func headerLen(b []byte) int { return shapeIn(b).len() }

func (d *Data) consistent(payload int) bool {
	sig, width := d.Signature, int(d.Width)
	if d.Kind != KindPartial && d.Kind != KindResult || d.Ranks.runs == 0 || width == 0 || d.Block >= sig.Blocks(width) {
		return false
	}
	if d.Shared && !d.Shareable() || d.Short && !sig.Finishable(width) {
		return false
	}
	if d.Streamed && !d.Frame || d.Frame && (d.Short || d.Shared || width > sig.Width(MaxFrame)) {
		return false
	}
	_, one := sig.Span(d.Block, 1, width)
	_, all := sig.Span(d.Block, sig.BlocksPerDatagram(), width)
	switch {
	case d.Kind == KindResult && sig.Collective == ReduceScatter:
		return payload == 0
	case d.Kind == KindResult:
		return payload == sig.PayloadLen(all, width)
	case !sig.Reduces():
		return !d.Wide && payload == 0
	case d.Wide:
		return payload == sig.BlockLen(one, true)
	}
	return payload == sig.BlockLen(one, false) || payload == sig.PayloadLen(all, width)
}

// Shareable reports whether a packet may be Shared. A hop can then deliver it twice, which transfers cannot bear.
func (l *Label) Shareable() bool { return l.Kind == KindResult && !l.Signature.Pairwise() }

// Within reports whether every rank that l names belongs to a job of the given size.
func (l *Label) Within(size int) bool {
	return int(l.Leader) < size && int(l.Signature.Root) < size && l.Ranks.Below(size)
}

// Cut splits a partial's payload into its first block and the rest.
func (l *Label) Cut(payload []byte) (first, rest []byte) {
	n := len(payload)
	if !l.Wide {
		n = min(n, l.Signature.BlockLen(int(l.Width), false))
	}
	return payload[:n], payload[n:]
}

func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}
