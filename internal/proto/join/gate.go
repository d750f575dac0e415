// Package join is the handshake that turns processes into a job.
//
// Rank 0 owns the job's name and its member table. A directory, in every switch and at the rendezvous
// address, only tells the others where the owner is; they then ask the owner directly. So there is one way
// to join however the owner was found, and joining proves the direct path that a job falls back on.
package join

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const cookieLife = time.Minute // and up to as long again

// Gate stands before a server. It lets through the requests that are signed with a known key and come from an
// address that has proved that it can receive. It keeps no state for the others, and never answers them
// with more than they sent.
type Gate struct {
	// Sources is how many ports it may answer from, when a request asks for a wire.SidePort.
	Sources int

	key    wire.Key
	keys   keyring
	secret []byte
	out    *packet.Outbox
	drops  *packet.Drops
}

// NewGate returns a Gate whose cookies depend on a secret drawn from random.
func NewGate(key wire.Key, random *rand.Rand, out *packet.Outbox, drops *packet.Drops) *Gate {
	g := &Gate{key: key, keys: newKeyring(key, nil), out: out, drops: drops}
	for range 4 {
		g.secret = binary.LittleEndian.AppendUint64(g.secret, random.Uint64())
	}
	return g
}

// Trust replaces the keys that are let through beside the Gate's own.
func (g *Gate) Trust(tenants []Credential) { g.keys = newKeyring(g.key, tenants) }

// Request is a request that passed the Gate.
type Request struct {
	Credential
	Encrypts bool
	From     packet.Path
	Shard    uint8
	Nonce    wire.Nonce
	Message  wire.Message
	SidePort wire.SidePort
}

// Unlike returns the answer to a request whose sender differs from the server on encryption, or else nil.
func (r *Request) Unlike(server string, encrypts bool) *wire.Refusal {
	const advice = ": give every rank BRAID_ENCRYPT=1 and every switchd --encrypt, or none of them"
	switch {
	case r.Encrypts == encrypts:
		return nil
	case encrypts:
		return &wire.Refusal{Reason: server + " encrypts, and this process does not" + advice}
	}
	return &wire.Refusal{Reason: "this process encrypts, and " + server + " does not" + advice}
}

// Admit returns the request in a datagram. Any other datagram it answers or counts, and reports false.
func (g *Gate) Admit(now packet.Time, from packet.Path, datagram []byte) (Request, bool) {
	kind, _, err := wire.Peek(datagram)
	if errors.Is(err, wire.ErrVersion) {
		if refusal, ok := wire.RefuseVersion(g.out.Tail(), datagram); ok {
			g.out.Control(from, refusal)
		}
	}
	if err == nil && kind.Handshake() && !kind.Request() {
		g.drops[packet.Unknown]++ // not parsed: a few bytes of rank ranges can expand into a long list
		return Request{}, false
	}
	h, err := wire.ParseHandshake(datagram)
	if err != nil {
		g.drops.Unparsed(err)
		return Request{}, false
	}
	signer, signed := g.keys.signer(datagram)
	r, period := Request{signer, h.Encrypts, from, h.Shard, h.Nonce, h.Message, h.SidePort}, now/cookieLife
	switch {
	case !signed:
		g.drops[packet.WrongKey]++
		g.Answer(r, &wire.BadKey{})
	case g.issued(h, from.Remote, period) || g.issued(h, from.Remote, period-1):
		return r, true
	default:
		g.send(r, g.cookie(h.Nonce, from.Remote, period), &wire.Challenge{})
	}
	return Request{}, false
}

// Answer sends m to whoever made a request.
func (g *Gate) Answer(r Request, m wire.Message) { g.send(r, wire.Cookie{}, m) }

func (g *Gate) send(r Request, cookie wire.Cookie, m wire.Message) {
	to, h := r.From, wire.Handshake{Nonce: r.Nonce, Shard: r.Shard, Cookie: cookie, Message: m}
	if r.SidePort.Source != 0 && g.Sources > 1 && to.Source == 0 { // any other Source stands for a connection
		to.Source, h.SidePort = uint8(int(r.SidePort.Source-1)%(g.Sources-1)+1), r.SidePort
	}
	g.out.Control(to, r.Key.AppendHandshake(g.out.Tail(), h))
}

func (g *Gate) issued(h wire.Handshake, to netip.AddrPort, period packet.Time) bool {
	want := g.cookie(h.Nonce, to, period)
	return hmac.Equal(h.Cookie[:], want[:])
}

func (g *Gate) cookie(nonce wire.Nonce, to netip.AddrPort, period packet.Time) wire.Cookie {
	b := binary.LittleEndian.AppendUint64(make([]byte, 0, 80), uint64(nonce))
	h := hmac.New(sha256.New, g.secret)
	h.Write(to.AppendTo(binary.LittleEndian.AppendUint64(b, uint64(period))))
	return wire.Cookie(h.Sum(nil))
}
