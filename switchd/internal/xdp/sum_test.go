//go:build linux && system

package xdp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

const (
	ranks, rounds, elements = 4, 4, 1 << 17
	// leastData is what a switch must get and send: a tensor for each host, whose ranks may merge theirs first.
	leastData = 2 * rounds * elements * 4
)

// runRanks runs one half of a job: that which the argument's first rank begins.
func runRanks(argument string) error {
	var first int
	var switchAddr string
	if _, err := fmt.Sscan(argument, &first, &switchAddr); err != nil {
		return err
	}
	done := make(chan error)
	for i := range ranks / 2 {
		go func() { done <- runRank(first+i, switchAddr) }()
	}
	return errors.Join(<-done, <-done)
}

func runRank(rank int, switchAddr string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	g, err := allreduce.Join(ctx, allreduce.Config{Rank: rank, WorldSize: ranks, Job: "sum", Switch: switchAddr, Transport: "switch", Insecure: true})
	if err != nil {
		return err
	}
	values := make([]int32, elements)
	for round := range rounds {
		for i := range values {
			values[i] = int32(i+round) << rank
		}
		if err := allreduce.Sum(ctx, g, values); err != nil {
			return err
		}
		for i, v := range values {
			if want := int32(i+round) * (1<<ranks - 1); v != want {
				return fmt.Errorf("rank %d has %d at %d, not %d", rank, v, i, want)
			}
		}
		if round == 0 { // a goroutine looks up each new flow's route, and on a busy machine the job could end first
			time.Sleep(100 * time.Millisecond)
		}
	}
	if n := g.Stats().SwitchFailures; n > 0 {
		return fmt.Errorf("rank %d lost its switch %d times", rank, n)
	}
	return g.Close()
}

// A meter counts the bytes of data that a Carrier brings, takes and declines.
type meter struct {
	loop.Carrier
	brought, taken, declined int
}

func (m *meter) Read(now packet.Time, handle func(packet.Path, []byte)) bool {
	return m.Carrier.Read(now, func(from packet.Path, datagram []byte) {
		handle(from, datagram)
		if isData(datagram) {
			m.brought += len(datagram)
		}
	})
}

func (m *meter) Send(now packet.Time, r packet.Run) (taken bool) {
	if taken = m.Carrier.Send(now, r); isData(r.Bytes) && taken {
		m.taken += len(r.Bytes)
	} else if isData(r.Bytes) {
		m.declined += len(r.Bytes)
	}
	return taken
}

// sum runs a job whose halves are on the two subnets, and reach a switch at those addresses.
func sum(t *testing.T, bound netip.AddrPort, subnets [2]subnet, reach [2]netip.Addr) *meter {
	conn, err := udp.Listen(bound, udp.Options{Log: quiet})
	require.NoError(t, err)
	c, err := Open([]string{subnets[0].name, subnets[1].name}, conn.Addr(), quiet)
	require.NoError(t, err)
	m, out := &meter{Carrier: c}, packet.NewOutbox()
	machine := relay.New(relay.Config{Name: "xdp", Memory: 32 << 20, Buffer: conn.Buffer(), Random: setting.Random(), Log: quiet}, out)
	defer machine.Close()
	l, err := loop.Start(conn, out, machine, m)
	require.NoError(t, err)
	defer l.Stop()
	var halves sync.WaitGroup
	for i, s := range subnets {
		halves.Go(func() { s.far.run(t, self(t, fmt.Sprint("ranks ", i*ranks/2, " ", at(reach[i])))) })
	}
	halves.Wait()
	l.Do(func(packet.Time) {
		drops := machine.Stats().Drops
		t.Log("brought", m.brought, "taken", m.taken, "declined", m.declined, "drops", drops.ByName())
		if drops[packet.Checksum] > 0 {
			t.Error("datagrams were damaged, or not split")
		}
	})
	return m
}

func (m *meter) requireCarried(t *testing.T) {
	require.Greater(t, m.brought, leastData*9/10)
	require.Greater(t, m.taken, leastData/2) // the socket sends a flow's first runs
}

func TestSumsGoThroughTheSockets(t *testing.T) {
	isolated(t, func() {
		subnets := [2]subnet{newSubnet(t, 1, 1500, false), newSubnet(t, 2, 1500, false)}
		a, b := subnets[0].addrs(1), subnets[1].addrs(1)
		for family, unspecified := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
			sum(t, at(unspecified), subnets, [2]netip.Addr{a[family], b[family]}).requireCarried(t)
			sum(t, at(a[family]), subnets, [2]netip.Addr{a[family], a[family]}).requireCarried(t)
		}
	})
}

func TestSumsInGenericMode(t *testing.T) {
	isolated(t, func() {
		subnets := [2]subnet{newSubnet(t, 1, 1500, true), newSubnet(t, 2, 1500, true)}
		reach := [2]netip.Addr{subnets[0].addrs(1)[0], subnets[1].addrs(1)[1]}
		require.Less(t, sum(t, everywhere, subnets, reach).brought, leastData/100, "batches are the kernel's to split")
		for _, s := range subnets {
			s.finishChecksums(t)
		}
		sum(t, everywhere, subnets, reach).requireCarried(t)
	})
}

func TestJumboSumsGoThroughTheKernel(t *testing.T) {
	isolated(t, func() {
		subnets := [2]subnet{newSubnet(t, 1, 9000, false), newSubnet(t, 2, 9000, false)}
		m := sum(t, everywhere, subnets, [2]netip.Addr{subnets[0].addrs(1)[0], subnets[1].addrs(1)[0]})
		require.Less(t, m.brought, leastData/10)
		require.Greater(t, m.declined, leastData*9/10)
	})
}
