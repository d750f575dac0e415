// Package layer lets gopacket decode Braid's packets. It is for tools; ranks and switches use package wire.
//
// Braid has no port of its own, so a program names the ones that it wants decoded:
//
//	layers.RegisterUDPPortLayerType(7400, layer.LayerTypeBraid)
//
// A capture on a host shows a GSO or GRO batch as one long datagram. It decodes as one layer for each packet.
package layer

import (
	"bytes"
	"errors"

	"github.com/google/gopacket"

	"github.com/braid-collectives/braid/wire"
)

// LayerTypeBraid is the type of a *Braid.
var LayerTypeBraid = gopacket.RegisterLayerType(7400, gopacket.LayerTypeMetadata{Name: "Braid", Decoder: gopacket.DecodeFunc(decode)})

const (
	kindAt, flagsAt = 6, 7
	shortest        = 18 // of the packets that travel in batches
	minSealed       = shortest + wire.SealLen
)

// Braid is one packet. It implements gopacket.DecodingLayer, and shares memory with what it was decoded from.
type Braid struct {
	Kind   wire.Kind
	Sender wire.Sender // outside the handshake
	// Sealed means that the packet is encrypted. Nothing but Kind and Sender is known of it, and nothing is verified.
	Sealed bool
	// Damage is why the rest does not parse, as when the capture has cut it short. Kind and Sender are then unverified.
	Damage error

	// Otherwise the field of its Kind is set. Signatures of the handshake are not checked.
	Data      wire.Data
	Ack       wire.Ack
	Numbering wire.Numbering
	Piece     wire.Piece
	Segment   wire.Segment
	Handshake wire.Handshake
	Message   wire.Message // of the handshake too

	packet, rest []byte
}

func decode(data []byte, p gopacket.PacketBuilder) error {
	for len(data) > 0 {
		b := new(Braid)
		if err := b.DecodeFromBytes(data, p); err != nil {
			return err
		}
		p.AddLayer(b)
		data = b.rest
	}
	return nil
}

// DecodeFromBytes decodes the first packet of a batch. It fails only if that does not begin as a packet of this version.
func (b *Braid) DecodeFromBytes(batch []byte, feedback gopacket.DecodeFeedback) error {
	if _, _, err := wire.Peek(batch); err != nil {
		if errors.Is(err, wire.ErrTruncated) {
			feedback.SetTruncated()
		}
		return err
	}
	// Nothing says how long the packets of a batch are. The next header shows it, and the checksum confirms it.
	first := nextHeader(batch, shortest)
	for end := first; !b.read(batch, end); end = nextHeader(batch, end+1) {
		if end == len(batch) {
			b.read(batch, first)
			break
		}
	}
	return nil
}

// nextHeader returns the first place at which a packet of the same batch could begin, or else the batch's length.
func nextHeader(batch []byte, from int) int {
	window := batch[:min(len(batch), wire.MaxDatagram+2)]
	for ; from < len(window); from++ {
		i := bytes.Index(window[from:], batch[:2]) // the magic number and the version
		if i < 0 {
			break
		}
		from += i
		next := batch[from:]
		if kind, _, err := wire.Peek(next); err == nil && kind.Known() && isSealed(next) == isSealed(batch) {
			return from
		}
	}
	return len(batch)
}

func isSealed(packet []byte) bool {
	return !wire.Kind(packet[kindAt]).Handshake() && packet[flagsAt]&wire.FlagSealed != 0
}

// read takes the start of the batch for a packet, and reports whether it is one.
func (b *Braid) read(batch []byte, length int) bool {
	*b = Braid{packet: batch[:length], rest: batch[length:], Sealed: isSealed(batch)}
	b.Kind, b.Sender, _ = wire.Peek(batch)
	switch {
	case b.Sealed && length < minSealed:
		b.Damage = wire.ErrTruncated
	case b.Sealed:
	case b.Kind.Handshake():
		b.Handshake, b.Damage = wire.ParseHandshake(b.packet)
		b.Message = b.Handshake.Message
	case b.isData():
		b.Damage = b.Data.Parse(b.packet)
	case b.Kind == wire.KindAck:
		b.Damage = b.Ack.Parse(b.packet)
	case b.Kind == wire.KindNumbering:
		b.Damage = b.Numbering.Parse(b.packet)
	case b.Kind == wire.KindPiece:
		b.Damage = b.Piece.Parse(b.packet)
	case b.Kind == wire.KindSegment:
		b.Damage = b.Segment.Parse(b.packet)
	default:
		b.Message, b.Damage = wire.ParseControl(b.packet)
	}
	if b.Damage != nil {
		*b = Braid{Kind: b.Kind, Sender: b.Sender, Sealed: b.Sealed, Damage: b.Damage, packet: b.packet, rest: b.rest}
	}
	return b.Damage == nil
}

func (b *Braid) isData() bool { return b.Kind == wire.KindPartial || b.Kind == wire.KindResult }

// HasData reports whether Data is set.
func (b *Braid) HasData() bool { return b.isData() && !b.Sealed && b.Damage == nil }

// LayerType returns LayerTypeBraid.
func (*Braid) LayerType() gopacket.LayerType { return LayerTypeBraid }

// CanDecode returns LayerTypeBraid.
func (*Braid) CanDecode() gopacket.LayerClass { return LayerTypeBraid }

// LayerContents is the whole packet, with its elements.
func (b *Braid) LayerContents() []byte { return b.packet }

// LayerPayload is the rest of the batch.
func (b *Braid) LayerPayload() []byte { return b.rest }

// NextLayerType is LayerTypeBraid until the batch ends.
func (b *Braid) NextLayerType() gopacket.LayerType {
	if len(b.rest) > 0 {
		return LayerTypeBraid
	}
	return gopacket.LayerTypeZero
}
