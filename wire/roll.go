package wire

// Limits of a Roll.
const (
	MaxRollPackets = 63 // and the Roll itself fills a batch
	MaxRollRanks   = 64
)

const (
	rollFixedLen = 24
	seatLen      = 8
)

// Roll follows a run of Shared results, and tells each rank how its own hop numbers them. So all ranks can be
// sent the same bytes, and each still has its own acknowledgements, window and resends.
type Roll struct {
	Sender
	Run     Seq // the Seq of the run's first packet, a multiple of 64; the others count on from it
	Packets int
	Count   int // of Seats
	Seats   [MaxRollRanks]Seat
}

// A Seat has what a Link would have told one rank.
type Seat struct {
	Rank   Rank
	First  Seq // the number of the run's first packet
	QP     uint8
	AckNow bool // goes with the last
}

// RollSeats is how many Seats fit a Roll of at most so many bytes.
func RollSeats(bytes int) int { return min(MaxRollRanks, max(0, bytes-rollFixedLen)/seatLen) }

// Append appends the packet.
func (r *Roll) Append(dst []byte) []byte {
	start := len(dst)
	dst = le.AppendUint32(append(appendSender(dst, KindRoll, 0, r.Sender), uint8(r.Packets), uint8(r.Count)), uint32(r.Run))
	for _, s := range r.Seats[:r.Count] {
		dst = le.AppendUint32(append(le.AppendUint16(dst, uint16(s.Rank)), s.QP, bit(s.AckNow)), uint32(s.First))
	}
	return seal(dst, start)
}

// Parse reads a Roll.
func (r *Roll) Parse(b []byte) error {
	kind, sender, err := Peek(b)
	switch {
	case err != nil:
		return err
	case len(b) < rollFixedLen:
		return ErrTruncated
	case !sealed(b):
		return ErrChecksum
	}
	r.Sender, r.Packets, r.Count, r.Run = sender, int(b[18]), int(b[19]), Seq(le.Uint32(b[20:]))
	if kind != KindRoll || b[7]&flagMask > flagSwitch || r.Packets == 0 || r.Packets > MaxRollPackets || r.Run%64 != 0 ||
		r.Count > MaxRollRanks || len(b) != rollFixedLen+seatLen*r.Count {
		r.Count = 0
		return ErrMalformed
	}
	for i := range r.Count {
		s := b[rollFixedLen+seatLen*i:]
		if r.Seats[i] = (Seat{Rank(le.Uint16(s)), Seq(le.Uint32(s[4:])), s[2], s[3] == 1}); s[3] > 1 {
			return ErrMalformed
		}
	}
	return nil
}
