package routing

import (
	"net/netip"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/testing/need"
)

const near = 7 // the index of the device that has the routes

// openIn makes a network namespace with two devices, runs some `ip` commands in it, and opens its tables.
func openIn(t *testing.T, commands ...string) *Tables {
	need.Root(t)
	program := need.Program(t, "ip")
	runtime.LockOSThread() // for good, so that the namespace ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		need.Lacking(t, "this needs a network namespace: ", err)
	}
	ip := exec.Command(program, "-batch", "-")
	ip.Stdin = strings.NewReader(`link add near index 7 address 02:00:00:00:00:01 mtu 1400 type veth peer name far
		link set near up
		link set far up
		addr add 198.18.0.1/24 dev near
		` + strings.Join(commands, "\n"))
	said, err := ip.CombinedOutput()
	require.NoError(t, err, "%s", said)
	tables, err := Open()
	require.NoError(t, err)
	t.Cleanup(tables.Close)
	return tables
}

func TestRoutes(t *testing.T) {
	tables := openIn(t,
		"route add 198.19.1.0/24 via 198.18.0.2 mtu 1300",
		"route add 198.19.1.0/24 tos 0x10 via 198.18.0.3",
		"route add 198.19.2.0/24 via inet6 fe80::2 dev near",
		"route add blackhole 198.19.3.0/24")
	addr := netip.MustParseAddr
	own := addr("198.18.0.1")
	for _, c := range []struct {
		to    string
		class uint8
		want  Route
	}{
		{"198.18.0.9", 0, Route{near, addr("198.18.0.9"), own, 0}},
		{"198.19.1.1", 0, Route{near, addr("198.18.0.2"), own, 1300}},
		{"198.19.1.1", 0x10, Route{near, addr("198.18.0.3"), own, 0}},
		{"198.19.2.1", 0, Route{near, addr("fe80::2"), own, 0}},
		{"198.19.3.1", 0, Route{}},
		{"198.19.4.1", 0, Route{}},
		{"198.18.0.1", 0, Route{}},
	} {
		got, ok := tables.Route(netip.AddrPortFrom(netip.Addr{}, 1), netip.AddrPortFrom(addr(c.to), 2), c.class)
		assert.Equal(t, c.want, got, c.to)
		assert.Equal(t, c.want != Route{}, ok, c.to)
	}
}

func TestLinksAndNeighbours(t *testing.T) {
	tables := openIn(t, "neigh add 198.18.0.2 lladdr 02:00:00:00:00:02 dev near nud stale")
	addr, mtu, ok := tables.Link(near)
	assert.Equal(t, []any{[6]byte{2, 0, 0, 0, 0, 1}, 1400, true}, []any{addr, mtu, ok})
	_, _, ok = tables.Link(99)
	assert.False(t, ok)
	assert.Equal(t, 1400, tables.EthernetMTU(near))
	assert.Zero(t, tables.EthernetMTU(1), "loopback is not Ethernet")

	addr, stale, ok := tables.Neighbour(Route{Device: near, Next: netip.MustParseAddr("198.18.0.2")})
	assert.Equal(t, []any{[6]byte{2, 0, 0, 0, 0, 2}, true, true}, []any{addr, stale, ok})
	_, _, ok = tables.Neighbour(Route{Device: near, Next: netip.MustParseAddr("198.18.0.3")})
	assert.False(t, ok)
}
