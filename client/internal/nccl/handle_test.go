package nccl

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

var testKey = wire.Key("0123456789abcdef0123456789abcdef")

func handleAt(t testing.TB, ips ...string) Handle {
	card := wire.Card{Nonce: 1, Host: 2, Leaf: 3, Endpoint: 4, Name: "a name of any length at all"}
	for _, ip := range ips {
		card.Rails = append(card.Rails, wire.Rail{Addr: netip.AddrPortFrom(netip.MustParseAddr(ip), 7500), Datagram: 8972})
	}
	ticket := testKey.AppendHandshake(nil, wire.Handshake{Message: &wire.Found{Owner: &card}})
	h, err := shorten(listenerID{5, 6}, ticket, testKey)
	require.NoError(t, err)
	return h.pack()
}

func TestAHandleKeepsTheBestAddressesThatFit(t *testing.T) {
	require.Equal(t, len(Handle{}), binary.Size(packedHandle{}))
	for _, test := range []struct{ all, kept []string }{
		{[]string{"127.0.0.1"}, nil},
		{[]string{"10.0.0.1", "10.0.1.1", "10.0.2.1", "10.0.3.1", "10.0.4.1", "10.0.5.1", "10.0.6.1", "127.0.0.1"}, nil},
		{
			[]string{"fd00::1", "fd01::1", "10.0.0.1", "fd02::1", "fd03::1", "10.0.1.1", "10.0.2.1", "127.0.0.1"},
			[]string{"fd00::1", "fd01::1", "10.0.0.1", "10.0.1.1", "10.0.2.1", "127.0.0.1"},
		},
	} {
		packed := handleAt(t, test.all...)
		h, err := packed.parse()
		require.NoError(t, err)
		ticket, err := h.ticket(testKey)
		require.NoError(t, err)
		require.True(t, testKey.Signed(ticket))
		var kept []string
		for _, rail := range h.card.Rails {
			assert.EqualValues(t, 7500, rail.Addr.Port())
			kept = append(kept, rail.Addr.Addr().String())
		}
		if test.kept == nil {
			test.kept = test.all
		}
		assert.Equal(t, test.kept, kept)
		assert.Equal(t, "1 2 4 {5 6}", fmt.Sprint(uint64(h.card.Nonce), h.card.Host, uint64(h.card.Endpoint), h.listener))
	}
}

func TestAHandleServesOnlyItsOwnKey(t *testing.T) {
	packed := handleAt(t, "10.0.0.1", "127.0.0.1")
	h, err := packed.parse()
	require.NoError(t, err)
	for _, other := range []wire.Key{nil, wire.Key("another key, which is as long as it")} {
		_, err = h.ticket(other)
		assert.ErrorContains(t, err, "wrong key")
	}
}

// No handle but the original leads to a ticket with other contents.
func FuzzHandle(f *testing.F) {
	original := handleAt(f, "fd00::1", "10.0.0.1", "127.0.0.1")
	parsed, err := original.parse()
	require.NoError(f, err)
	want, err := parsed.ticket(testKey)
	require.NoError(f, err)
	for i := range original {
		damaged := original
		damaged[i] ^= 0x14
		f.Add(damaged[:])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var packed Handle
		copy(packed[:], b)
		h, err := packed.parse()
		if err != nil {
			require.Equal(t, InvalidArgument, ResultOf(err))
			return
		}
		if ticket, err := h.ticket(testKey); err == nil {
			require.Equal(t, want, ticket)
		}
	})
}
