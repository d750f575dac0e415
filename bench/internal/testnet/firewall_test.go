package testnet

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func connects(t *testing.T, from, to *Node, tries int) bool {
	t.Helper()
	var listener net.Listener
	require.NoError(t, to.Enter(func() (err error) {
		listener, err = net.Listen("tcp", netip.AddrPortFrom(to.Addr, 0).String())
		return err
	}))
	defer listener.Close()
	return from.Enter(func() error {
		conn, err := net.DialTimeout("tcp", listener.Addr().String(), time.Duration(tries)*50*time.Millisecond)
		if err != nil {
			return err
		}
		return conn.Close()
	}) == nil
}

func TestFirewallsLeaveOnlyOutgoingTCP(t *testing.T) {
	n := ForTest(t, Star(2, Unshaped))
	a, b, leaf := n.Hosts[0], n.Hosts[1], n.Leaves[0]
	failure := errors.New("the turn failed")
	require.ErrorIs(t, n.BehindFirewalls(func() error {
		assert.True(t, connects(t, a, leaf, patiently))
		assert.True(t, connects(t, a, a, patiently))
		assert.False(t, connects(t, leaf, a, briefly))
		assert.False(t, connects(t, a, b, briefly))
		assert.False(t, arrives(t, leaf, b, briefly))
		_, err := listen(t, a).WriteTo([]byte("hello"), listen(t, leaf).LocalAddr())
		assert.ErrorIs(t, err, syscall.EPERM)
		return failure
	}), failure)
	assert.True(t, connects(t, a, b, patiently))
	assert.True(t, arrives(t, a, b, patiently))
}
