package testnet

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// oneWay is how long a datagram takes. A busy machine only makes that longer.
func oneWay(t *testing.T, from, to *Node) time.Duration {
	t.Helper()
	sender, receiver := listen(t, from), listen(t, to)
	require.NoError(t, receiver.SetReadDeadline(time.Now().Add(time.Minute)))
	start := time.Now()
	_, err := sender.WriteTo([]byte("hello"), receiver.LocalAddr())
	require.NoError(t, err)
	_, err = receiver.Read(make([]byte, 16))
	require.NoError(t, err)
	return time.Since(start)
}

func TestAWANDelaysEveryLink(t *testing.T) {
	for _, ipv6 := range []bool{false, true} {
		config := WAN(2, WANRate, 60*time.Millisecond)
		config.IPv6 = ipv6
		n := ForTest(t, config)
		assert.GreaterOrEqual(t, oneWay(t, n.Hosts[0], n.Hosts[1]), 30*time.Millisecond)
		assert.GreaterOrEqual(t, oneWay(t, n.Leaves[0], n.Hosts[0]), 15*time.Millisecond)
		assert.Contains(t, run(t, n.Hosts[1], "tc qdisc show dev eth0"), "rate 400Mbit")
	}
}

func TestOnlyTheLinkBetweenSitesIsLong(t *testing.T) {
	n := ForTest(t, Sites(2, SiteRate, LongRate, 60*time.Millisecond))
	assert.GreaterOrEqual(t, oneWay(t, n.Hosts[0], n.Hosts[2]), 30*time.Millisecond)
	assert.GreaterOrEqual(t, oneWay(t, n.Hosts[3], n.Leaves[0]), 30*time.Millisecond)
	assert.Contains(t, run(t, n.Leaves[1], "tc qdisc show dev to-leaf0"), "rate 100Mbit")
	assert.Contains(t, run(t, n.Hosts[1], "ip -d link show eth0"), "veth")
	require.NoError(t, n.Cut(n.Leaves[0], n.Leaves[1]))
	assert.True(t, arrives(t, n.Hosts[0], n.Hosts[1], patiently))
	assert.False(t, arrives(t, n.Hosts[0], n.Hosts[2], briefly))
}

func dial(from, to *Node, patience time.Duration) (sender, receiver net.Conn, err error) {
	var listener net.Listener
	err = to.Enter(func() (err error) {
		listener, err = net.Listen("tcp", netip.AddrPortFrom(to.Addr, 0).String())
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	err = from.Enter(func() (err error) {
		sender, err = net.DialTimeout("tcp", listener.Addr().String(), patience)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	receiver, err = listener.Accept()
	return sender, receiver, err
}

func TestALongLinkCarriesBatchesWhole(t *testing.T) {
	n := ForTest(t, WAN(2, Unshaped, 4*time.Millisecond))
	sender, receiver, err := dial(n.Hosts[0], n.Hosts[1], time.Minute)
	require.NoError(t, err)
	defer receiver.Close()
	sent := make([]byte, 4*chunkSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = sender.Write(sent) // what is missing shows below
		_ = sender.Close()
	}()
	received, err := io.ReadAll(receiver)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, received))
	assert.Contains(t, run(t, n.Hosts[0], "ip -d link show eth0"), "vnet_hdr on")
}

func TestOnALongPathTCPIsLostToo(t *testing.T) {
	long, short := ForTest(t, WAN(2, Unshaped, time.Millisecond)), ForTest(t, Star(2, Unshaped))
	require.NoError(t, long.SetLoss(100))
	require.NoError(t, short.SetLoss(100))
	assert.False(t, arrives(t, long.Hosts[0], long.Hosts[1], briefly))
	_, _, err := dial(long.Hosts[0], long.Hosts[1], 100*time.Millisecond)
	assert.ErrorContains(t, err, "timeout")

	sender, receiver, err := dial(short.Hosts[0], short.Hosts[1], time.Minute)
	require.NoError(t, err)
	assert.NoError(t, sender.Close())
	assert.NoError(t, receiver.Close())
}
