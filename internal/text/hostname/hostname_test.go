package hostname

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheck(t *testing.T) {
	for _, host := range []string{"::", "192.0.2.1", "169.254.0.1", "::ffff:192.0.2.1", "fd00::1", "sw_1.example.com.", "3com", "7", "1.2.3.example"} {
		require.NoError(t, Check(host))
	}
	for host, want := range map[string]string{
		"192.0.2.256": "is not an IP address: IPv4 field has value >255", "192.0.2": "too short", "192.0.2.1.": "not an IP address",
		"fd00:::1": "not an IP address", "ff02::1": "multicast", "a..b": "two dots", "a b": "cannot have ' '", "$HOST": "cannot have '$'",
	} {
		require.ErrorContains(t, Check(host), want)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("192.0.2.256")
	f.Fuzz(func(t *testing.T, host string) {
		if Check(host) == nil && Dotted(host) {
			_, err := netip.ParseAddr(host)
			require.NoError(t, err)
		}
	})
}
