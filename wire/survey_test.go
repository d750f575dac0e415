package wire

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
)

func TestTheLargestSurveyedFits(t *testing.T) {
	name := strings.Repeat("x", MaxName)
	contact := Contact{name, &Neighbour{Addr: netip.MustParseAddrPort("[2001:db8::1]:1")}}
	b := encode(nil, Handshake{Message: &Surveyed{Name: name, Contacts: slices.Repeat([]Contact{contact}, maxlen.PageContacts)}})
	require.LessOrEqual(t, len(b), MinDatagram)
}
