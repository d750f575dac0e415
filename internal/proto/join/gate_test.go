package join

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

var (
	testKey       = wire.Key("0123456789abcdef")
	directoryAddr = netip.MustParseAddrPort("192.0.2.1:1")
	clientAddr    = netip.MustParseAddrPort("192.0.2.2:1")
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func datagrams(out *packet.Outbox) (all [][]byte) {
	out.Drain(func(_ packet.Path, b []byte) { all = append(all, slices.Clone(b)) })
	return all
}

// A desk is a Rendezvous that is handed one datagram at a time.
type desk struct {
	*Rendezvous
	now packet.Time
}

func newDesk() *desk { return &desk{Rendezvous: NewRendezvous(testKey, seeded(1), packet.NewOutbox())} }

func (d *desk) send(from netip.AddrPort, b []byte) [][]byte {
	d.Receive(d.now, packet.Path{Remote: from}, b)
	return datagrams(d.gate.out)
}

func (d *desk) ask(t *testing.T, from netip.AddrPort, h wire.Handshake) (answer wire.Handshake) {
	for _, b := range d.send(from, testKey.AppendHandshake(nil, h)) {
		var err error
		answer, err = wire.ParseHandshake(b)
		require.NoError(t, err)
	}
	return answer
}

// lookup meets the challenge, and returns the answer without what the directory has seen.
func (d *desk) lookup(t *testing.T, nonce wire.Nonce, l *wire.Lookup) wire.Message {
	h := wire.Handshake{Nonce: nonce, Message: l}
	h.Cookie = d.ask(t, clientAddr, h).Cookie
	answer := d.ask(t, clientAddr, h).Message
	if found, ok := answer.(*wire.Found); ok {
		found.Seen = nil
	}
	return answer
}

func claimBy(nonce wire.Nonce) *wire.Lookup { return &wire.Lookup{Claim: &wire.Card{Nonce: nonce}} }

func ownedBy(nonce wire.Nonce) *wire.Found { return &wire.Found{Owner: &wire.Card{Nonce: nonce}} }

func FuzzUnprovedAddressGetsNoStateAndNoMoreThanItSent(f *testing.F) {
	for _, m := range []wire.Message{&wire.Lookup{}, claimBy(1), &wire.Join{Size: 1}, &wire.Attach{Size: 1}, &wire.Challenge{}} {
		for _, key := range []wire.Key{testKey, nil} {
			b := key.AppendHandshake(nil, wire.Handshake{Nonce: 1, Message: m})
			f.Add(b)
			f.Add(slices.Concat(b[:1], []byte{wire.Version + 1}, b[2:]))
		}
	}
	d := newDesk()
	f.Fuzz(func(t *testing.T, b []byte) {
		answers := d.send(clientAddr, b)
		require.LessOrEqual(t, len(slices.Concat(answers...)), len(b))
		require.Zero(t, d.Len())
		for _, answer := range answers {
			require.Empty(t, d.send(clientAddr, answer), "an answer is never answered")
		}
	})
}

func TestCookieIsGoodForOneAddressNonceAndWhile(t *testing.T) {
	d, h := newDesk(), wire.Handshake{Nonce: 1, Message: &wire.Lookup{}}
	h.Cookie = d.ask(t, clientAddr, h).Cookie
	other := h
	other.Nonce++
	require.IsType(t, &wire.Challenge{}, d.ask(t, clientAddr, other).Message)
	require.IsType(t, &wire.Challenge{}, d.ask(t, netip.AddrPortFrom(clientAddr.Addr(), 2), h).Message)
	d.now = 2*cookieLife - 1
	require.IsType(t, &wire.Found{}, d.ask(t, clientAddr, h).Message)
	d.now++
	require.IsType(t, &wire.Challenge{}, d.ask(t, clientAddr, h).Message)
}

// A Waiting of 54 bytes can name 65,536 ranks, and anyone can send one.
func TestUnaskedAnswerCostsNoMemory(t *testing.T) {
	everyone := wire.Everyone(wire.MaxRanks)
	b := wire.Key(nil).AppendHandshake(nil, wire.Handshake{Message: &wire.Waiting{Missing: slices.Collect(everyone.All())}})
	d := newDesk()
	c := NewClient(testKey, 1, packet.NewOutbox(), &d.drops)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		d.Receive(0, packet.Path{Remote: clientAddr}, b)
		c.Open(clientAddr, b)
	}))
	require.Equal(t, map[string]uint64{"stranger": 11 * 2}, d.drops.ByName())
}

func TestClientMeetsAChallengeOnceAndTrustsOnlyItsAnswers(t *testing.T) {
	d, out, drops := newDesk(), packet.NewOutbox(), new(packet.Drops)
	c := NewClient(testKey, 1, out, drops)
	c.Ask(directoryAddr, &wire.Lookup{})
	challenge := d.send(clientAddr, datagrams(out)[0])[0]
	require.Nil(t, c.Open(directoryAddr, challenge))
	require.Nil(t, c.Open(directoryAddr, challenge))
	repeated := datagrams(out)
	require.Len(t, repeated, 1)

	found := d.send(clientAddr, repeated[0])[0]
	require.Equal(t, &wire.Found{Seen: &wire.Seen{Asker: clientAddr}}, c.Open(directoryAddr, found))
	require.Nil(t, c.Open(clientAddr, found))
	require.Nil(t, c.Open(directoryAddr, testKey.AppendHandshake(nil, wire.Handshake{Nonce: 2, Message: &wire.Found{}})))
	require.Nil(t, c.Open(directoryAddr, wire.Key(nil).AppendHandshake(nil, wire.Handshake{Nonce: 1, Message: &wire.Found{}})))
	require.Equal(t, map[string]uint64{"stranger": 2, "wrong key": 1}, drops.ByName())
}

func TestClientTellsAnotherVersionFromADamagedRequest(t *testing.T) {
	out := packet.NewOutbox()
	c := NewClient(testKey, 1, out, new(packet.Drops))
	c.Ask(directoryAddr, &wire.Lookup{})
	request := datagrams(out)[0]
	request[1] ^= 4
	refusal := newDesk().send(clientAddr, request)[0]
	require.Nil(t, c.Open(directoryAddr, refusal))
	refusal[1] = 9
	require.Contains(t, c.Open(directoryAddr, refusal).(*wire.Refusal).Reason, "wire version 9")
}

func TestNameIsLeased(t *testing.T) {
	d := newDesk()
	require.Equal(t, ownedBy(1), d.lookup(t, 1, claimBy(1)))
	d.now += time.Second
	d.lookup(t, 1, claimBy(1))
	d.now += lease - 1
	require.Nil(t, d.lookup(t, 2, &wire.Lookup{Release: true}))
	require.Equal(t, ownedBy(1), d.lookup(t, 2, claimBy(2)))
	d.now++
	require.Equal(t, ownedBy(2), d.lookup(t, 2, claimBy(2)))
	d.lookup(t, 2, &wire.Lookup{Release: true})
	require.Equal(t, &wire.Found{}, d.lookup(t, 3, &wire.Lookup{}))
}

func TestNamesAreLimitedAndForgotten(t *testing.T) {
	d := newDesk()
	for i := range maxNames {
		d.Serve(0, Request{}, &wire.Lookup{Job: fmt.Sprint(i), Claim: &wire.Card{}})
		datagrams(d.gate.out)
	}
	require.IsType(t, &wire.Refusal{}, d.lookup(t, 1, claimBy(1)))
	require.Equal(t, ownedBy(0), d.lookup(t, 0, &wire.Lookup{Job: "7", Claim: &wire.Card{}}))
	d.Expire(d.Deadline())
	d.Expire(d.Deadline())
	require.Zero(t, d.Len())
	require.Equal(t, packet.Never, d.Deadline())
}
