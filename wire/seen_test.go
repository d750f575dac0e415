package wire

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
)

func TestWhatADirectoryHasSeenFitsAndReadsBack(t *testing.T) {
	addr, rank := netip.MustParseAddrPort("[2001:db8::1]:65535"), Rank(7)
	card := &Card{Endpoint: 1, Name: strings.Repeat("n", MaxName), Rails: slices.Repeat([]Rail{{addr, MaxDatagram}}, MaxRails)}
	for _, m := range []Message{
		&Lookup{Job: "j", Stuck: &rank},
		&Found{Seen: &Seen{Asker: addr}},
		&Found{Owner: card, Seen: &Seen{Asker: addr, Owner: &addr, Stuck: slices.Repeat([]Rank{rank}, maxlen.Stuck)}},
	} {
		packet := Key(nil).AppendHandshake(nil, Handshake{Message: m})
		require.LessOrEqual(t, len(packet), MinDatagram)
		h, err := ParseHandshake(packet)
		require.NoError(t, err)
		require.Equal(t, m, h.Message)
	}
	_, err := ParseHandshake(Key(nil).AppendHandshake(nil, Handshake{Message: &Found{Seen: &Seen{Asker: addr, Stuck: []Rank{2, 1}}}}))
	require.ErrorIs(t, err, ErrMalformed)
}
