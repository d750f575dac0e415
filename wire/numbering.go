package wire

// Limits of a Numbering.
const (
	MaxSharedRun  = 63 // and the Numbering itself fills a batch
	MaxRecipients = 64
)

const (
	numberingFixedLen = 24
	recipientLen      = 8
)

// Numbering goes with a run of Shared results, and tells each rank how its own hop numbers them. So all ranks can be
// sent the same bytes, and each still has its own acknowledgements, window and resends.
type Numbering struct {
	Sender
	Run        Seq // the Seq of the run's first packet, a multiple of 64; the others count on from it
	Packets    int
	Length     int // if not 0, it goes before its run, which is of Segments, and is padded to their length
	Count      int // of Recipients
	Recipients [MaxRecipients]Recipient
}

// A Recipient has what a HopHeader would have told one rank.
type Recipient struct {
	Rank   Rank
	First  Seq // the number of the run's first packet
	QP     uint8
	AckNow bool // goes with the last
}

// RecipientsIn is how many Recipients fit a Numbering of at most so many bytes.
func RecipientsIn(bytes int) int {
	return min(MaxRecipients, max(0, bytes-numberingFixedLen)/recipientLen)
}

// Append appends the packet.
func (r *Numbering) Append(dst []byte) []byte {
	start := len(dst)
	dst = le.AppendUint32(append(appendSender(dst, KindNumbering, flagShared*bit(r.Length > 0), r.Sender), uint8(r.Packets), uint8(r.Count)), uint32(r.Run))
	for _, s := range r.Recipients[:r.Count] {
		dst = le.AppendUint32(append(le.AppendUint16(dst, uint16(s.Rank)), s.QP, bit(s.AckNow)), uint32(s.First))
	}
	return putChecksum(append(dst, make([]byte, max(0, r.Length-(len(dst)-start)))...), start)
}

// Parse reads a Numbering.
func (r *Numbering) Parse(b []byte) error {
	kind, sender, err := peekIntact(b, numberingFixedLen)
	if err != nil {
		return err
	}
	r.Sender, r.Packets, r.Count, r.Run = sender, int(b[18]), int(b[19]), Seq(le.Uint32(b[20:]))
	end := numberingFixedLen + recipientLen*r.Count
	r.Length = 0
	if b[7]&flagShared != 0 && len(b) >= end && allZero(b[end:]) {
		r.Length = len(b)
	}
	if kind != KindNumbering || b[7]&flagMask&^flagSwitch != flagShared*bit(r.Length > 0) || r.Packets == 0 || r.Packets > MaxSharedRun || r.Run%64 != 0 ||
		r.Count > MaxRecipients || len(b) != max(end, r.Length) {
		r.Count = 0
		return ErrMalformed
	}
	for i := range r.Count {
		s := b[numberingFixedLen+recipientLen*i:]
		r.Recipients[i] = (Recipient{Rank(le.Uint16(s)), Seq(le.Uint32(s[4:])), s[2], s[3] == 1})
		if s[3] > 1 {
			return ErrMalformed
		}
	}
	return nil
}
