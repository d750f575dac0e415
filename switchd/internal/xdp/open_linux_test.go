package xdp

import (
	"log/slog"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

var quiet = slog.New(slog.DiscardHandler)

func TestOpenRefusesBadArguments(t *testing.T) {
	for _, test := range []struct {
		interfaces []string
		addr, want string
	}{
		{nil, "[::]:7400", "no interface is named"},
		{[]string{"braid-absent"}, "[::]:7400", `"braid-absent": no such interface`},
		{[]string{"lo"}, "[::]:7400", `"lo": not Ethernet`},
		{[]string{"braid-absent"}, "127.0.0.1:7400", "no other machine can reach 127.0.0.1:7400"},
	} {
		_, err := Open(test.interfaces, netip.MustParseAddrPort(test.addr), quiet)
		require.ErrorContains(t, err, test.want)
	}
}
