package join

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/wire"
)

// MailboxAfter is how long a process may be silent at its own addresses before it is tried at its mailbox too.
const MailboxAfter = 250 * time.Millisecond

// mailboxPrefix is 100::/64, which RFC 6666 keeps from ever being routed.
const mailboxPrefix = 0x0100 << 48

// Mailbox returns the address that stands for a process where switches forward to it. Processes behind different NATs
// may have the same addresses of their own, but never the same nonce.
func Mailbox(of wire.Nonce) netip.AddrPort {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], mailboxPrefix)
	binary.BigEndian.PutUint64(b[8:], uint64(of))
	return netip.AddrPortFrom(netip.AddrFrom16(b), 1)
}

// MailboxOwner reports whether an address is a mailbox, and whose.
func MailboxOwner(addr netip.Addr) (wire.Nonce, bool) {
	b := addr.As16()
	return wire.Nonce(binary.BigEndian.Uint64(b[8:])), binary.BigEndian.Uint64(b[:]) == mailboxPrefix
}

// IsMailbox reports whether an address is a mailbox.
func IsMailbox(addr netip.AddrPort) bool {
	_, is := MailboxOwner(addr.Addr())
	return is
}

// MailboxRail returns the way from one process to another through a switch, if both allow that and they are on
// different hosts. Its Datagram is what their interfaces carry, so that it holds a direct path found later too.
func MailboxRail(from, to *wire.Card) (rail wire.Rail, ok bool) {
	if !from.Mailbox || !to.Mailbox || from.Host == to.Host {
		return wire.Rail{}, false
	}
	return wire.Rail{Addr: Mailbox(to.Home()), Datagram: min(widest(from), widest(to))}, true
}

func widest(card *wire.Card) uint16 {
	var most uint16
	for _, r := range card.Rails {
		if !r.Addr.Addr().IsLoopback() {
			most = max(most, r.Datagram)
		}
	}
	return min(max(most, wire.MinDatagram), wire.MaxDatagram)
}

// Reachable reports whether one process has any way to try another.
func Reachable(from, to *wire.Card) bool {
	_, ok := MailboxRail(from, to)
	return ok || len(Rails(from, to)) > 0
}
