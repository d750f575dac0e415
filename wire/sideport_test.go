package wire

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnswerFromASidePortNamesThePortThatWasAsked(t *testing.T) {
	from, asked := netip.MustParseAddrPort("192.0.2.1:40000"), netip.MustParseAddrPort("192.0.2.1:7400")
	side := SidePort{Source: 9, Port: asked.Port()}
	for _, c := range []struct {
		h    Handshake
		want netip.AddrPort
	}{
		{Handshake{SidePort: side, Message: &Challenge{}}, asked},
		{Handshake{SidePort: side, Message: &Attached{Length: 600}}, asked},
		{Handshake{SidePort: side, Message: &Peer{}}, from},
		{Handshake{Message: &Challenge{}}, from},
	} {
		datagram := testKey.AppendHandshake(nil, c.h)
		parsed, err := ParseHandshake(datagram)
		require.NoError(t, err)
		require.Equal(t, c.h, parsed)
		require.Equal(t, c.want, Answerer(from, datagram))
		for n := range minHandshake {
			require.Equal(t, from, Answerer(from, datagram[:n]))
		}
	}
}

func TestSidePortIsWholeAndNotTheMainOne(t *testing.T) {
	plain := testKey.AppendHandshake(nil, Handshake{Message: &Challenge{}})
	plain[7] |= flagSidePort
	main := testKey.AppendHandshake(nil, Handshake{SidePort: SidePort{Source: 1}, Message: &Challenge{}})
	main[bodyAt] = 0
	for _, datagram := range [][]byte{plain, main} {
		_, err := ParseHandshake(putChecksum(datagram, 0))
		require.ErrorIs(t, err, ErrMalformed)
	}
}

func TestLargestMessagesFitWithASidePort(t *testing.T) {
	long, far := strings.Repeat("x", 300), netip.MustParseAddrPort("[2001:db8::1]:1")
	card := Card{Endpoint: 1, Name: long, Rails: slices.Repeat([]Rail{{Addr: far}}, MaxRails)}
	for _, m := range []Message{&Lookup{Job: long, Claim: &card}, &Found{Owner: &card}, &Attach{Job: long, Node: long, Size: MaxRanks}, &Refusal{long}} {
		require.LessOrEqual(t, len(testKey.AppendHandshake(nil, Handshake{SidePort: SidePort{Source: 1}, Message: m})), MinDatagram, "%T", m)
	}
}
