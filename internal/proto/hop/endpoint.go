package hop

import (
	"github.com/braid-collectives/braid/internal/proto/hop/piece"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// An Endpoint is this end of all the hops of a Port: their outbox, their counters, and the buffers that they take turns with.
type Endpoint struct {
	Counters
	// Traffic is the bytes of data and acknowledgements on links, both ways and with all headers: see CountDatagrams.
	Traffic uint64
	// Marks has the DSCP of each service level.
	Marks [wire.Levels]packet.Mark

	out      *packet.Outbox
	segments segment.Encoder
	pieces   piece.Reassembler
	opened   []byte // the buffer that Neighbour.Open decrypts into
	whole    []byte // the buffer for a packet that is being cut into pieces
}

// Control sends a control packet, which may lie at the outbox's tail. Nothing would show that a path drops it
// for its length, so beyond wire.MinDatagram it always goes in pieces.
func (e *Endpoint) Control(session *seal.Session, to packet.Path, control []byte) {
	if len(control)+session.Overhead() <= wire.MinDatagram {
		e.out.Control(to, session.Seal(control))
		return
	}
	e.sendPieces(session, to, control, nil, wire.MinDatagram)
}

// sendPieces sends a packet in datagrams of at most limit bytes, and returns their total length. Those of a data packet go
// by its number. Its transmissions differ only in the first piece, so any may make up for what another has lost.
func (e *Endpoint) sendPieces(session *seal.Session, to packet.Path, whole []byte, seq *wire.Seq, limit int) (bytes int) {
	e.whole = append(e.whole[:0], whole...) // it may lie at the outbox's tail, where the pieces go
	piece := wire.Cut(e.whole, limit-session.Overhead())
	if seq != nil {
		piece.ID = uint32(*seq)
	}
	for more := true; more; more = piece.Next(e.whole) {
		datagram := session.Seal(piece.Append(e.out.Tail()))
		e.out.Data(to, datagram)
		bytes += len(datagram)
	}
	return bytes
}

// Reassemble takes in a piece that has been opened, and returns its packet if that is now complete, or else nil.
// The packet has the piece's sender, and is valid until the next call.
func (e *Endpoint) Reassemble(now packet.Time, datagram []byte) ([]byte, error) {
	var piece wire.Piece
	if err := piece.Parse(datagram); err != nil {
		return nil, err
	}
	whole := e.pieces.Add(now, &piece)
	if whole == nil {
		return nil, nil
	}
	kind, sender, err := wire.Peek(whole)
	if err != nil || sender != piece.Sender || kind.Handshake() || Absorbs(kind) {
		return nil, wire.ErrMalformed
	}
	return whole, nil
}
