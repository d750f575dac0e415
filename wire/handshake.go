package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
)

const (
	macLen       = 16
	signedLen    = len(KeyID{}) + macLen // what follows the body
	bodyAt       = prefixLen + len(Cookie{})
	minHandshake = bodyAt + signedLen
)

// MaxTenant is the longest name of a tenant, in bytes.
const MaxTenant = 32

// Cookie proves to a server that a client can receive at the address that it sends from.
// Only the server can tell what is in it.
type Cookie [16]byte

// Handshake is a handshake packet.
type Handshake struct {
	Nonce   Nonce  // the client's, in requests and answers alike
	Cookie  Cookie // the one to use, in a Challenge; the latest one, in a request
	Message Message
	// Encrypts, in a request, says that its sender encrypts all but the handshake.
	Encrypts bool
	Shard    uint8 // of the switch that is asked, in requests and answers alike
	SidePort SidePort
}

// A SidePort asks a switch to answer from another port than the one that is asked, since routers may hash that onto a
// dead link. The answer repeats it. The zero value is none.
type SidePort struct {
	Source uint8  // the index of the port to answer from; not 0
	Port   uint16 // the one that is asked, as the client knows it
}

// flagSidePort, in the handshake, says that a SidePort follows the cookie.
const flagSidePort = 1 << 1

func (p *SidePort) code(c *coder) {
	number(c, &p.Source)
	number(c, &p.Port)
	c.require(p.Source != 0)
}

// Answerer returns the address that was asked, given the one that an answer came from. It verifies nothing.
func Answerer(from netip.AddrPort, datagram []byte) netip.AddrPort {
	kind, _, err := Peek(datagram)
	if err != nil || !kind.Handshake() || kind.Request() || datagram[7]&flagSidePort == 0 || len(datagram) < minHandshake {
		return from
	}
	return netip.AddrPortFrom(from.Addr(), le.Uint16(datagram[bodyAt+1:]))
}

// Addressee returns which of the processes at one address a handshake packet is for: the one that has asked, or the
// owner in a Join. Other requests, and packets that name nobody, give 0. It verifies no checksum.
func Addressee(datagram []byte) Nonce {
	if _, to, ok := ParseVersionRefusal(datagram); ok {
		return to
	}
	switch kind, _, err := Peek(datagram); {
	case err != nil || !kind.Handshake():
	case !kind.Request():
		return Nonce(le.Uint64(datagram[8:]))
	case kind == kindJoin && len(datagram) >= minHandshake:
		return Nonce(le.Uint64(datagram[bodyAt:]))
	}
	return 0
}

// Tag is what a switch with this id has in place of a Sender's Rank. Its neighbours know it by that and its IP address,
// whichever port it sends from.
func (n Nonce) Tag() Rank { return Rank(n) }

// Key is the secret that ranks and switches share. The empty key signs too, but keeps nobody out.
type Key []byte

func (k Key) mac(purpose string, data []byte) []byte {
	h := hmac.New(sha256.New, k)
	h.Write([]byte(purpose))
	h.Write(data)
	return h.Sum(nil)[:macLen]
}

// KeyID helps a server with many keys to find the one that a request was signed with.
type KeyID [4]byte

// ID returns the key's id.
func (k Key) ID() KeyID { return KeyID(k.mac("braid key id", nil)) }

// SignerOf returns the id in a handshake packet that has parsed.
func SignerOf(datagram []byte) KeyID { return KeyID(datagram[len(datagram)-signedLen:]) }

// Token derives an epoch's token.
func (k Key) Token(e Epoch) Token {
	return Token(le.Uint64(k.mac("braid token", le.AppendUint64(nil, uint64(e)))))
}

// AppendHandshake appends a handshake packet, signed with k. A *BadKey goes unsigned, since its receiver
// could only use a signature to guess the key.
func (k Key) AppendHandshake(dst []byte, h Handshake) []byte {
	kind, sideways := h.Message.kind(), h.SidePort.Source != 0
	flags := FlagSealed*bit(h.Encrypts) | flagSidePort*bit(sideways) | h.Shard<<ShardShift
	c := coder{b: appendPrefix(dst, kind, flags, uint64(h.Nonce)), extra: signedLen - len(dst)}
	c.bytes(h.Cookie[:])
	if sideways {
		h.SidePort.code(&c)
	}
	h.Message.code(&c)
	if kind == kindBadKey {
		c.bytes(make([]byte, signedLen))
	} else {
		id := k.ID()
		c.bytes(id[:])
		c.bytes(k.mac("braid handshake", c.b[len(dst)+checkedAt:]))
	}
	return putChecksum(c.b, len(dst))
}

// Signed reports whether a handshake packet was signed with k.
func (k Key) Signed(datagram []byte) bool {
	end := len(datagram) - macLen
	return end >= bodyAt && hmac.Equal(datagram[end:], k.mac("braid handshake", datagram[checkedAt:end]))
}

// ParseHandshake reads a handshake packet, whoever signed it. The message shares no memory with the datagram.
func ParseHandshake(datagram []byte) (Handshake, error) {
	kind, sender, err := peekIntact(datagram, minHandshake)
	if err != nil {
		return Handshake{}, err
	}
	if !kind.Handshake() || datagram[7]&flagMask&^(FlagSealed|flagSidePort) != 0 {
		return Handshake{}, ErrMalformed
	}
	h := Handshake{Nonce(le.Uint64(datagram[8:])), Cookie(datagram[prefixLen:]), newMessage(kind), datagram[7]&FlagSealed != 0, sender.Shard, SidePort{}}
	body := coder{b: datagram[bodyAt : len(datagram)-signedLen], reading: true}
	if datagram[7]&flagSidePort != 0 {
		h.SidePort.code(&body)
	}
	if body.bad {
		return Handshake{}, ErrMalformed
	}
	return h, read(h.Message, body.b, len(datagram))
}

// Challenge answers a request whose cookie is missing or stale.
type Challenge struct{}

func (*Challenge) kind() Kind  { return kindChallenge }
func (*Challenge) code(*coder) {}

// BadKey answers a request that was signed with another key.
type BadKey struct{}

func (*BadKey) kind() Kind  { return kindBadKey }
func (*BadKey) code(*coder) {}

// Refusal answers a request that will not be granted.
type Refusal struct{ Reason string }

func (*Refusal) kind() Kind      { return kindRefusal }
func (r *Refusal) code(c *coder) { c.text(&r.Reason, maxlen.Reason) }

// Attach asks a switch to serve a rank. With Attempt 0 it only tests the path, and leaves no state.
type Attach struct {
	Epoch    Epoch
	Job      string
	Node     string // the name on the rank's card
	Size     int
	Rank     Rank
	Attempt  uint32 // rises with each new session that the rank asks for
	Datagram uint16 // the epoch's datagram size
	Level    uint8  // the service level that the job would like
	Length   int    // the packet is padded to this, and so is its answer
}

func (*Attach) kind() Kind { return kindAttach }

func (a *Attach) code(c *coder) {
	number(c, &a.Epoch)
	c.size(&a.Size)
	number(c, &a.Rank)
	number(c, &a.Attempt)
	number(c, &a.Datagram)
	number(c, &a.Level)
	c.text(&a.Job, MaxJob)
	c.text(&a.Node, MaxName)
	c.require(int(a.Rank) < a.Size && a.Datagram <= MaxDatagram && a.Level < Levels)
	c.pad(&a.Length)
}

// Attached answers an Attach.
type Attached struct {
	Epoch    Epoch
	Switch   Nonce // random at each start
	Attempt  uint32
	Session  Seq // the hop's first number, both ways
	Draining bool
	Further  uint8  // shards that the switch has beside its first
	NIC      uint32 // the switch's number for the one that leads to the asker, or 0
	Name     string
	Length   int
}

func (*Attached) kind() Kind { return kindAttached }

func (a *Attached) code(c *coder) {
	number(c, &a.Epoch)
	number(c, &a.Switch)
	number(c, &a.Attempt)
	number(c, &a.Session)
	c.flags(&a.Draining)
	number(c, &a.Further)
	c.require(a.Further < MaxShards)
	number(c, &a.NIC)
	c.text(&a.Name, MaxName)
	c.pad(&a.Length)
}
