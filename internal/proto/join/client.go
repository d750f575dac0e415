package join

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// maxServers is far more than a process talks to at once; it bounds what a long line of owners leaves behind.
const maxServers = 256

// WrongKey is the reason for a refusal of a key, which never says what the other side's is.
const WrongKey = "wrong key: give every rank and switchd the same key file; with none, " +
	"they must all be of one user and share /dev/shm, or all be insecure"

// WrongVersion is the reason for a refusal by a far end that has the given wire version.
func WrongVersion(theirs int) string {
	return fmt.Sprintf("%s%d and this process version %d: run the same release of Braid everywhere", otherVersion, theirs, wire.Version)
}

const otherVersion = "it speaks wire version "

// fromStranger reports whether an answer is a refusal by a far end with another key or wire version.
func fromStranger(m wire.Message) bool {
	r, refused := m.(*wire.Refusal)
	return refused && (r.Reason == WrongKey || strings.HasPrefix(r.Reason, otherVersion))
}

// Client is the other side of a Gate: it signs requests, and meets challenges. It repeats nothing that is lost.
type Client struct {
	Encrypts bool

	key     wire.Key
	nonce   wire.Nonce
	out     *packet.Outbox
	drops   *packet.Drops
	servers map[netip.AddrPort]*server
	// invitable lets a signed Page in from an address that was asked nothing.
	invitable bool
	// silent, if set, is told of switches that leave Attach unanswered. Now is the time of the latest Expire, which those are sent in.
	silent SilentFunc
	now    packet.Time
}

type server struct {
	cookie wire.Cookie
	recent []wire.Handshake // sent again if they turn out to have lacked the cookie
	side   sideSearch

	attaches Silence
	askedAt  packet.Time
}

// NewClient returns the Client of the process with the given nonce.
func NewClient(key wire.Key, nonce wire.Nonce, out *packet.Outbox, drops *packet.Drops) *Client {
	return &Client{key: key, nonce: nonce, out: out, drops: drops, servers: map[netip.AddrPort]*server{}}
}

// Ask sends a request.
func (c *Client) Ask(to netip.AddrPort, m wire.Message) { c.AskShard(to, 0, m) }

// AskShard sends a request to one shard of a switch. All of them take the same cookie.
func (c *Client) AskShard(to netip.AddrPort, shard uint8, m wire.Message) {
	s := c.servers[to]
	if s == nil {
		if len(c.servers) >= maxServers {
			clear(c.servers)
		}
		s = new(server)
		c.servers[to] = s
	}
	h := wire.Handshake{Nonce: c.nonce, Message: m, Encrypts: c.Encrypts, Shard: shard}
	s.recent = append(slices.Delete(s.recent, 0, max(0, len(s.recent)-2)), h)
	c.send(to, s, h)
	if side, ok := s.side.next(to, m); ok {
		h.SidePort = side
		c.send(to, s, h)
	}
	if _, attach := m.(*wire.Attach); attach && shard == 0 && c.silent != nil {
		c.noteSilence(to, s)
	}
}

func (c *Client) noteSilence(to netip.AddrPort, s *server) {
	if c.now-s.askedAt > lease { // nobody was waiting for that answer any more
		s.attaches = Silence{}
	}
	s.askedAt = c.now
	if s.attaches.Asked(c.now) {
		c.silent(c.now, to, s.attaches.Since)
	}
}

func (c *Client) send(to netip.AddrPort, s *server, h wire.Handshake) {
	h.Cookie = s.cookie
	c.out.Control(packet.Path{Remote: to}, c.key.AppendHandshake(c.out.Tail(), h))
}

// Open returns the answer in a datagram, or nil if there is none for the caller to act on.
// A wrong key and a wrong version come as a *wire.Refusal. From is as wire.Answerer has it.
func (c *Client) Open(from netip.AddrPort, datagram []byte) wire.Message {
	s := c.servers[from]
	if _, _, err := wire.Peek(datagram); err == nil && s == nil && (!c.invitable || !c.key.Signed(datagram)) {
		c.drops[packet.Unknown]++ // not parsed, for the reason given in Gate.Admit
		return nil
	}
	if version, to, ok := wire.ParseVersionRefusal(datagram); ok && s != nil && to == c.nonce {
		return &wire.Refusal{Reason: WrongVersion(version)}
	}
	h, err := wire.ParseHandshake(datagram)
	if err != nil {
		c.drops.Unparsed(err)
		return nil
	}
	if _, invitation := h.Message.(*wire.Page); h.Nonce != c.nonce || s == nil && !invitation {
		c.drops[packet.Unknown]++
		return nil
	}
	if s != nil {
		s.attaches = Silence{}
	}
	if _, bad := h.Message.(*wire.BadKey); bad {
		return &wire.Refusal{Reason: WrongKey}
	}
	if !c.key.Signed(datagram) {
		c.drops[packet.WrongKey]++
		return nil
	}
	if s != nil {
		s.side.heard(h.SidePort)
	}
	if _, challenged := h.Message.(*wire.Challenge); !challenged {
		return h.Message
	}
	if h.Cookie != s.cookie {
		s.cookie = h.Cookie
		for _, request := range s.recent {
			request.SidePort = h.SidePort // the way that has just worked
			c.send(from, s, request)
		}
		s.recent = nil
	}
	return nil
}
