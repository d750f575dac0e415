package hop

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// Control sends a control packet, which may lie at the outbox's tail. Nothing would show that a path drops it
// for its length, so beyond wire.MinDatagram it always goes in pieces.
func (p *Port) Control(session *seal.Session, to packet.Path, control []byte) {
	if len(control)+session.Overhead() <= wire.MinDatagram {
		p.out.Control(to, session.Seal(control))
		return
	}
	p.sendPieces(session, to, control, nil, wire.MinDatagram)
}

// sendPieces sends a packet in datagrams of at most limit bytes, and returns their total length. Those of a data packet go
// by its number. Its transmissions differ only in the first piece, so any may make up for what another has lost.
func (p *Port) sendPieces(session *seal.Session, to packet.Path, whole []byte, seq *wire.Seq, limit int) (bytes int) {
	p.whole = append(p.whole[:0], whole...) // it may lie at the outbox's tail, where the pieces go
	piece := wire.Cut(p.whole, limit-session.Overhead())
	if seq != nil {
		piece.ID = uint32(*seq)
	}
	for more := true; more; more = piece.Next(p.whole) {
		datagram := session.Seal(piece.Append(p.out.Tail()))
		p.out.Data(to, datagram)
		bytes += len(datagram)
	}
	return bytes
}

// Reassemble takes in a piece that has been opened, and returns its packet if that is now complete, or else nil.
// The packet has the piece's sender, and is valid until the next call.
func (p *Port) Reassemble(now packet.Time, datagram []byte) ([]byte, error) {
	var piece wire.Piece
	if err := piece.Parse(datagram); err != nil {
		return nil, err
	}
	whole := p.pieces.Add(now, &piece)
	if whole == nil {
		return nil, nil
	}
	kind, sender, err := wire.Peek(whole)
	if err != nil || sender != piece.Sender || kind.Handshake() || Absorbs(kind) {
		return nil, wire.ErrMalformed
	}
	return whole, nil
}
