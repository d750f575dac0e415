package wire

import "github.com/braid-collectives/braid/internal/cpu/crc"

const dataFixedLen = 60

// MaxBypass is the largest Label.Bypass.
const MaxBypass = 127

// DataHeaderLen is the length of every data header in a job of the given size.
func DataHeaderLen(size int) int { return dataFixedLen + setLen(size) }

// Label says what a payload is. Unlike the rest of the header, it is the same on every hop.
type Label struct {
	Operation Operation
	Signature Signature
	Block     Block  // the first block in the payload
	Width     uint16 // elements in a full block
	Leader    Rank
	Kind      Kind // KindPartial or KindResult
	Wide      bool // in a partial: the payload is one block, in the wide form
	Direct    bool // in a result: its leader used no switch, so delegates pass it from host to host
	// Bypass, in a partial, is how many ranks share the leader's host, and so send nothing by way of switches.
	Bypass uint8
	// Advice, in a result, is the leader's view of its paths, from 0 to 127: an lb.Advice.
	Advice uint8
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
}

// PayloadCRC is the first half of a data packet's checksum, which serves every copy of the payload.
func PayloadCRC(payload []byte) uint32 { return crc.Update(0, payload) }

// AppendData appends a data packet of a job of the given size.
func AppendData(dst []byte, size int, hop *HopHeader, label *Label, payload []byte, payloadCRC uint32) []byte {
	start := len(dst)
	dst = appendSender(dst, label.Kind, flagAckNow*bit(hop.AckNow)|flagShared*bit(hop.Shared), hop.Sender)
	dst = le.AppendUint32(append(dst, hop.QP, hop.Level<<4|hop.HopLimit), uint32(hop.Seq))
	dst = le.AppendUint64(le.AppendUint64(dst, uint64(label.Operation)), uint64(label.Block))
	dst = label.Signature.append(dst)
	dst = le.AppendUint16(le.AppendUint16(dst, uint16(label.Leader)), label.Width)
	dst = label.Ranks.append(append(dst, (label.Advice|label.Bypass)<<1|bit(label.Wide || label.Direct), bit(label.Short)<<7|uint8(setLen(size)/4)), setLen(size))
	le.PutUint32(dst[start+crcAt:], crc.Update(payloadCRC, dst[start+checkedAt:]))
	return append(dst, payload...)
}

// Parse reads a data packet in place, and checks that its payload is what its label says.
func (d *Data) Parse(b []byte) (err error) {
	if d.Kind, d.Sender, err = Peek(b); err != nil {
		return err
	}
	if len(b) < dataFixedLen || len(b) < headerLen(b) {
		return ErrTruncated
	}
	header := b[:headerLen(b)]
	d.Payload = b[len(header):]
	d.PayloadCRC = PayloadCRC(d.Payload)
	if le.Uint32(b[crcAt:]) != crc.Update(d.PayloadCRC, header[checkedAt:]) {
		return ErrChecksum
	}
	d.AckNow, d.QP, d.Level, d.HopLimit, d.Seq = b[7]&flagAckNow != 0, b[18], b[19]>>4, b[19]&15, Seq(le.Uint32(b[20:]))
	d.Shared, d.Short = b[7]&flagShared != 0, b[59]>>7 != 0
	d.Operation, d.Block = Operation(le.Uint64(b[24:])), Block(le.Uint64(b[32:]))
	d.Leader, d.Width = Rank(le.Uint16(b[54:])), le.Uint16(b[56:])
	if d.Kind == KindResult {
		d.Direct, d.Advice, d.Wide, d.Bypass = b[58]&1 != 0, b[58]>>1, false, 0
	} else {
		d.Wide, d.Bypass, d.Direct, d.Advice = b[58]&1 != 0, b[58]>>1, false, 0
	}
	var ok bool
	d.Signature, ok = parseSignature(b[40:])
	if !ok || b[7]&FlagSealed != 0 || !d.Ranks.parse(header[dataFixedLen:]) || !d.consistent() {
		return ErrMalformed
	}
	return nil
}

func headerLen(b []byte) int { return dataFixedLen + 4*int(b[59]&0x7f) }

func (d *Data) consistent() bool {
	sig, width := d.Signature, int(d.Width)
	if d.Kind != KindPartial && d.Kind != KindResult || d.Ranks.runs == 0 || width == 0 || d.Block >= sig.Blocks(width) {
		return false
	}
	if d.Shared && !d.Shareable() || d.Short && !sig.Finishable(width) {
		return false
	}
	_, one := sig.Span(d.Block, 1, width)
	_, all := sig.Span(d.Block, sig.BlocksPerDatagram(), width)
	switch {
	case d.Kind == KindResult && sig.Collective == ReduceScatter:
		return len(d.Payload) == 0
	case d.Kind == KindResult:
		return len(d.Payload) == all*sig.Type.Size()
	case !sig.Reduces():
		return !d.Wide && len(d.Payload) == 0
	case d.Wide:
		return len(d.Payload) == one*sig.WideSize()
	}
	return len(d.Payload) == one*sig.Type.Size() || len(d.Payload) == all*sig.Type.Size()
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
		n = min(n, int(l.Width)*l.Signature.Type.Size())
	}
	return payload[:n], payload[n:]
}

func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}
