package tcp

import (
	"io"
	"log/slog"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// manualDials opens no socket: the test says how each dial ends.
type manualDials struct {
	pending map[netip.AddrPort]func(packet.Time, error)
	count   int
}

func (m *manualDials) dial(n *conn, to netip.AddrPort, _ func(io.ReadWriter) error, done func(packet.Time, error)) func() {
	m.count++
	m.pending[to] = func(now packet.Time, err error) {
		delete(m.pending, to)
		if err == nil {
			n.fd = m.count
		}
		done(now, err)
	}
	return func() { delete(m.pending, to) }
}

func (*manualDials) hangUp(n *conn) {
	n.fd = none
	for _, forget := range n.closed {
		forget()
	}
}

func newFallback() (*fallback, *manualDials) {
	o, m := &Options{Log: slog.New(slog.DiscardHandler)}, &manualDials{pending: map[netip.AddrPort]func(packet.Time, error){}}
	return &fallback{
		options: o, dialler: m, quota: new(newQuota(o, 1024)), notice: &notice{log: o.Log}, dials: map[netip.AddrPort]*dial{}, sweepAt: packet.Never,
	}, m
}

var someRank = netip.MustParseAddrPort("192.0.2.1:7400")

func TestATrialNeedsBothItsRoundsAndItsTime(t *testing.T) {
	for name, c := range map[string]struct {
		rounds int
		lasts  time.Duration
		chosen bool
	}{
		"both":           {trialRounds, trialFor, true},
		"too few rounds": {trialRounds - 1, 2 * trialFor, false},
		"too soon":       {2 * trialRounds, trialFor - 1, false},
	} {
		f, m := newFallback()
		f.silent(time.Second, someRank, 0)
		m.pending[someRank](time.Second, nil)
		for range c.rounds {
			f.silent(time.Second+c.lasts, someRank, 0)
		}
		require.Equal(t, c.chosen, f.carries(someRank), name)
	}
}

func TestAFailingAddressIsDialledEverMoreRarely(t *testing.T) {
	f, m := newFallback()
	var dialledAt []packet.Time
	for now := packet.Time(0); now < 10*time.Second; now += time.Millisecond {
		f.silent(now, someRank, 0)
		if end := m.pending[someRank]; end != nil {
			dialledAt = append(dialledAt, now)
			end(now, syscall.ECONNREFUSED)
		}
	}
	last := len(dialledAt) - 1
	require.Equal(t, minRest, dialledAt[1]-dialledAt[0])
	require.Equal(t, maxRest, dialledAt[last]-dialledAt[last-1])
	require.False(t, f.carries(someRank))
}

func TestADialThatNobodyWantsIsAbandoned(t *testing.T) {
	f, m := newFallback()
	f.silent(time.Second, someRank, 0)
	require.Len(t, m.pending, 1)
	f.sweep(f.sweepAt)
	require.Empty(t, m.pending)
	require.Empty(t, f.dials)
	require.Equal(t, packet.Never, f.sweepAt)
}
