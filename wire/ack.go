package wire

import (
	"math"
	"time"
)

const (
	ackFixedLen = 36
	// MaxAckRanges is how many ranges an Ack can report beyond a gap.
	MaxAckRanges = 16
)

// Ack tells the sender on a hop what has arrived, and how much more it may send.
type Ack struct {
	Sender
	Next   Seq           // everything before it has arrived
	Credit uint16        // packets that may be on their way at once
	Delay  time.Duration // since the latest packet arrived; at most 4.29 s
	Stamp  uint32        // the low bits of a clock in nanoseconds, with any origin
	// Since the last Ack: the sender's rails on which packets arrived, a bit for each; how many packets had a
	// congestion mark, up to 255; and the QP of the latest that had.
	Heard, Marked, QP uint8
	// Punctuality, from 0 to 7, says that its sender's pauses are well under 8 ms over 4 to that power.
	Punctuality uint8
	// The first Count ranges have arrived too, each from Next+Start up to, but not including, Next+End.
	Count  int
	Ranges [MaxAckRanges]struct{ Start, End uint16 }
}

// Append appends the packet.
func (a *Ack) Append(dst []byte) []byte {
	start := len(dst)
	dst = append(appendSender(dst, KindAck, 0, a.Sender), a.QP, a.Punctuality<<5|uint8(a.Count))
	dst = le.AppendUint32(le.AppendUint32(dst, uint32(a.Next)), uint32(min(a.Delay, math.MaxUint32)))
	dst = le.AppendUint32(append(le.AppendUint16(dst, a.Credit), a.Heard, a.Marked), a.Stamp)
	for _, r := range a.Ranges[:a.Count] {
		dst = le.AppendUint16(le.AppendUint16(dst, r.Start), r.End)
	}
	return putChecksum(dst, start)
}

// Parse reads an acknowledgement.
func (a *Ack) Parse(b []byte) error {
	kind, sender, err := peekIntact(b, ackFixedLen)
	if err != nil {
		return err
	}
	count := int(b[19] & 0x1f)
	if kind != KindAck || b[7]&flagMask > flagSwitch || count > MaxAckRanges || len(b) != ackFixedLen+4*count {
		return ErrMalformed
	}
	*a = Ack{
		Sender: sender, QP: b[18], Count: count, Punctuality: b[19] >> 5, Next: Seq(le.Uint32(b[20:])),
		Delay: time.Duration(le.Uint32(b[24:])), Credit: le.Uint16(b[28:]), Heard: b[30], Marked: b[31], Stamp: le.Uint32(b[32:]),
	}
	var end uint16
	for i := range a.Count {
		r := &a.Ranges[i]
		r.Start, r.End = le.Uint16(b[ackFixedLen+4*i:]), le.Uint16(b[ackFixedLen+4*i+2:])
		if r.Start <= end || r.End <= r.Start {
			return ErrMalformed
		}
		end = r.End
	}
	return nil
}
