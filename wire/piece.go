package wire

const (
	pieceHeaderLen = 26
	maxPieces      = 32
)

// Piece is part of a data or control packet that is too long for its path. All pieces of a packet are equally
// long, so that the kernel can send them as a batch.
type Piece struct {
	Sender              // the packet's own
	ID           uint32 // alike in all pieces of a packet; Cut takes its checksum
	Length       int    // the packet's
	Index, Count int
	Part         []byte // of the packet, from Offset on
}

// Cut returns the first of the fewest pieces, of at most limit bytes each, that carry a packet.
func Cut(packet []byte, limit int) Piece {
	_, sender, _ := Peek(packet)
	p := Piece{Sender: sender, ID: le.Uint32(packet[crcAt:]), Length: len(packet), Count: ceil(len(packet), limit-pieceHeaderLen)}
	p.Part = packet[:p.stride()]
	return p
}

// Next turns p into the piece of the packet that follows it, and reports false if there is none.
func (p *Piece) Next(packet []byte) bool {
	p.Index++
	if p.Index == p.Count {
		return false
	}
	p.Part = packet[p.Offset():min(p.Offset()+p.stride(), p.Length)]
	return true
}

func ceil(a, b int) int { return (a + b - 1) / b }

func (p *Piece) stride() int { return ceil(p.Length, p.Count) }

// Offset is where in the packet the part begins.
func (p *Piece) Offset() int { return p.Index * p.stride() }

// Append appends the piece.
func (p *Piece) Append(dst []byte) []byte {
	start := len(dst)
	dst = le.AppendUint32(appendSender(dst, KindPiece, 0, p.Sender), p.ID)
	dst = append(le.AppendUint16(dst, uint16(p.Length)), uint8(p.Index), uint8(p.Count))
	dst = append(dst, p.Part...)
	return putChecksum(append(dst, make([]byte, p.stride()-len(p.Part))...), start)
}

// Parse reads a piece in place.
func (p *Piece) Parse(b []byte) error {
	kind, sender, err := peekIntact(b, pieceHeaderLen)
	if err != nil {
		return err
	}
	*p = Piece{Sender: sender, ID: le.Uint32(b[18:]), Length: int(le.Uint16(b[22:])), Index: int(b[24]), Count: int(b[25])}
	if kind != KindPiece || b[7]&flagMask > flagSwitch || p.Index >= p.Count || p.Count > maxPieces || p.Length > MaxDatagram {
		return ErrMalformed
	}
	if p.Offset() >= p.Length || len(b) != pieceHeaderLen+p.stride() {
		return ErrMalformed
	}
	p.Part = b[pieceHeaderLen:][:min(p.stride(), p.Length-p.Offset())]
	if !allZero(b[pieceHeaderLen+len(p.Part):]) {
		return ErrMalformed
	}
	return nil
}

// MTUProbe asks the far end of a hop whether a datagram of some length gets there on one rail.
type MTUProbe struct {
	Reply   bool
	Port    bool   // it tests a source port and not a length, and Round is that port's index
	Rail    uint8  // the asker's number for it
	Round   uint8  // the asker's own, which a reply repeats
	Reached uint16 // in a reply, the length of the request
	Length  int    // the packet is padded to this
}

func (*MTUProbe) kind() Kind { return KindMTUProbe }

func (p *MTUProbe) code(c *coder) {
	c.flags(&p.Reply, &p.Port)
	number(c, &p.Rail)
	number(c, &p.Round)
	number(c, &p.Reached)
	c.require(p.Rail < MaxRails)
	c.pad(&p.Length)
}
