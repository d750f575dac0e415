package nccl

import (
	"bytes"
	"crypto/hmac"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/wire"
)

// A Handle is what NCCL carries from a listener to the process that connects. It is a packed handle.
type Handle [128]byte

// A listenerID names a listener in all the world.
type listenerID struct {
	inbox uint64 // random
	tag   uint32
}

// A handle says where a listener is, and has its ticket in short: the card without its name, with the addresses that fit,
// and the end of that ticket's signature. Once joined, ranks have each other's whole cards.
type handle struct {
	listener  listenerID
	process   process
	card      wire.Card
	signature [8]byte
}

// packedHandle is the layout of a Handle, little-endian.
type packedHandle struct {
	Magic                 [4]byte
	Inbox                 uint64
	Tag                   uint32
	Process               [pidBytes + 16]byte
	Signature             [8]byte
	Nonce, Host, Endpoint uint64
	Port                  uint16
	Addresses             [addressBytes]byte // each after its length, and then zeros
}

const addressBytes = 58

var magic = [4]byte{'B', 'r', 'd', wire.Version}

// shorten makes a handle from a ticket of this process.
func shorten(listener listenerID, ticket []byte, key wire.Key) (handle, error) {
	parsed, err := wire.ParseHandshake(ticket)
	found, ok := parsed.Message.(*wire.Found)
	if err != nil || !ok || found.Owner == nil || len(found.Owner.Rails) == 0 {
		return handle{}, errors.New("the ticket has no address in it")
	}
	whole := found.Owner
	h := handle{listener: listener, process: thisProcess()}
	h.card = wire.Card{Nonce: whole.Nonce, Host: whole.Host, Endpoint: whole.Endpoint, Rails: fittingRails(whole.Rails)}
	h.signature = signatureOf(h.signedBy(key))
	return h, nil
}

// fittingRails keeps the best that fit, and the last, which is on loopback.
func fittingRails(all []wire.Rail) (kept []wire.Rail) {
	length := func(r wire.Rail) int { return 1 + r.Addr.Addr().BitLen()/8 }
	last := all[len(all)-1]
	room := addressBytes - length(last)
	for _, rail := range all[:len(all)-1] {
		if length(rail) <= room && rail.Addr.Port() == last.Addr.Port() {
			room -= length(rail)
			kept = append(kept, railAt(rail.Addr))
		}
	}
	return append(kept, railAt(last.Addr))
}

// railAt is a rail that serves to join by.
func railAt(addr netip.AddrPort) wire.Rail { return wire.Rail{Addr: addr, Datagram: wire.MinDatagram} }

func (h *handle) signedBy(key wire.Key) []byte {
	return key.AppendHandshake(nil, wire.Handshake{Message: &wire.Found{Owner: &h.card}})
}

func signatureOf(ticket []byte) [8]byte { return [8]byte(ticket[len(ticket)-8:]) }

// ticket returns one for Join, if the handle was made with this key.
func (h *handle) ticket(key wire.Key) ([]byte, error) {
	ticket := h.signedBy(key)
	signature := signatureOf(ticket)
	if !hmac.Equal(signature[:], h.signature[:]) {
		return nil, errors.New("its handle is damaged, or was made with the " + join.WrongKey)
	}
	return ticket, nil
}

func (h *handle) pack() (out Handle) {
	p := packedHandle{
		Magic: magic, Inbox: h.listener.inbox, Tag: h.listener.tag, Signature: h.signature,
		Nonce: uint64(h.card.Nonce), Host: h.card.Host, Endpoint: uint64(h.card.Endpoint), Port: h.card.Rails[0].Addr.Port(),
	}
	h.process.put(p.Process[:])
	addresses := p.Addresses[:0]
	for _, rail := range h.card.Rails {
		ip := rail.Addr.Addr().AsSlice()
		addresses = append(append(addresses, byte(len(ip))), ip...)
	}
	_, _ = binary.Encode(out[:], binary.LittleEndian, &p) // it fits exactly
	return out
}

func (packed *Handle) parse() (handle, error) {
	var p packedHandle
	_, _ = binary.Decode(packed[:], binary.LittleEndian, &p) // it fits exactly
	if p.Magic != magic {
		return handle{}, Refuse("the peer's handle is not from this release of Braid: give every rank the same plugin, and NCCL_NET_PLUGIN=braid")
	}
	h := handle{
		listener: listenerID{p.Inbox, p.Tag}, process: parseProcess(p.Process[:]), signature: p.Signature,
		card: wire.Card{Nonce: wire.Nonce(p.Nonce), Host: p.Host, Endpoint: wire.Nonce(p.Endpoint)},
	}
	rest := bytes.NewBuffer(p.Addresses[:])
	for {
		length, _ := rest.ReadByte() // zero at the end
		addr, ok := netip.AddrFromSlice(rest.Next(int(length)))
		if !ok {
			break
		}
		h.card.Rails = append(h.card.Rails, railAt(netip.AddrPortFrom(addr, p.Port)))
	}
	mapped := slices.ContainsFunc(h.card.Rails, func(r wire.Rail) bool { return r.Addr.Addr().Is4In6() })
	if len(h.card.Rails) == 0 || len(h.card.Rails) > wire.MaxRails || mapped || p.Tag == openTag || p.Tag > maxTag {
		return handle{}, Refuse("the peer's handle is damaged")
	}
	return h, nil
}
