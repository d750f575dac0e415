package wire

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCardSaysWhetherItHasAMailboxAndAnEndpoint(t *testing.T) {
	for _, rails := range [][]Rail{nil, slices.Repeat([]Rail{{netip.MustParseAddrPort("192.0.2.1:7"), MinDatagram}}, MaxRails)} {
		for flags := range Nonce(4) {
			m := &Found{Owner: &Card{Rails: rails, Mailbox: flags&1 != 0, Endpoint: flags & 2}}
			h, err := ParseHandshake(Key(nil).AppendHandshake(nil, Handshake{Message: m}))
			require.NoError(t, err)
			require.Equal(t, m, h.Message)
		}
	}
}

func FuzzAddressee(f *testing.F) {
	for _, m := range []Message{&Join{Owner: 7, Size: 1}, &Lookup{}, &Challenge{}, &BadKey{}} {
		f.Add(Key(nil).AppendHandshake(nil, Handshake{Nonce: 9, Message: m}))
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		got := Addressee(datagram)
		h, err := ParseHandshake(datagram)
		switch join, isJoin := h.Message.(*Join); {
		case err != nil || h.SidePort.Source != 0 && isJoin: // only switches are asked for side ports
		case isJoin:
			require.Equal(t, join.Owner, got)
		case h.Message.kind().Request():
			require.Zero(t, got)
		default:
			require.Equal(t, h.Nonce, got)
		}
	})
}
