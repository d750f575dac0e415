package wire

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCardSaysWhetherItHasAMailbox(t *testing.T) {
	for _, rails := range [][]Rail{nil, slices.Repeat([]Rail{{netip.MustParseAddrPort("192.0.2.1:7"), MinDatagram}}, MaxRails)} {
		for _, mailbox := range []bool{false, true} {
			m := &Found{Owner: &Card{Rails: rails, Mailbox: mailbox}}
			h, err := ParseHandshake(Key(nil).AppendHandshake(nil, Handshake{Message: m}))
			require.NoError(t, err)
			require.Equal(t, m, h.Message)
		}
	}
}
