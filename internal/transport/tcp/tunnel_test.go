package tcp

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/wire"
)

func newHub(t *testing.T, addr netip.AddrPort, o Options) *end {
	o.Directory = true
	if o.Hub == nil {
		o.Hub = &Hub{Backlog: 1 << 30}
	}
	return newEnd(t, addr, o)
}

func newRank(t *testing.T, nonce wire.Nonce, o Options, hubs ...*end) *end {
	var addrs []netip.AddrPort
	for _, h := range hubs {
		addrs = append(addrs, h.addr)
	}
	return newEnd(t, anyPort, o, Switches{
		Self: nonce, Has: func(a netip.AddrPort) bool { return slices.Contains(addrs, a) }, All: func() []netip.AddrPort { return addrs },
	})
}

func mailboxOf(nonce wire.Nonce) packet.Path { return packet.Path{Remote: join.Mailbox(nonce)} }

func (e *end) echoed(hubs ...*end) {
	e.t.Helper()
	for _, h := range hubs {
		e.until(func() bool { return e.tunnels.all[h.addr].up() && e.tunnels.all[h.addr].trial.echoed }, h)
	}
}

// openMailbox returns once the hubs know of it.
func (e *end) openMailbox(hubs ...*end) *end {
	e.t.Helper()
	e.locked(func(now packet.Time) { e.Silent(now, join.Mailbox(e.tunnels.Self), now) })
	e.echoed(hubs...)
	return e
}

func (e *end) ticks(n int) {
	for range n {
		e.pass(tunnelTick)
		e.turn()
	}
}

// mails checks that a datagram, and nothing before it, gets from e to another rank.
func (e *end) mails(to *end, datagram []byte, hubs ...*end) {
	e.t.Helper()
	require.True(e.t, e.send(mailboxOf(to.tunnels.Self), datagram))
	to.until(func() bool { return len(to.got) > 0 }, hubs...)
	to.expect(datagram)
	require.Equal(e.t, mailboxOf(e.tunnels.Self), to.from)
}

func TestSwitchIsTunnelledToOnlyAfterATrial(t *testing.T) {
	h := newHub(t, anyPort, Options{})
	a := newRank(t, 1, Options{}, h)
	a.silent(h.addr, 0, 2)
	require.Empty(t, a.tunnels.all)
	a.silent(h.addr, 0, 1)
	a.echoed(h)
	a.silent(h.addr, 0, 2)
	require.False(t, a.send(h.path(), attach))

	a.silent(h.addr, 0, 1)
	require.True(t, a.Carries(h.addr) && !a.Forwards(h.addr))
	for _, datagram := range [][]byte{attach, lookup, probe} {
		require.True(t, a.send(h.path(), datagram))
		h.expect(datagram)
	}
	require.True(t, Tunnelled(h.from))
	h.from.Source = 3 // as a hop would
	require.True(t, h.send(h.from, found))
	a.expect(found)
	require.Equal(t, h.path(), a.from)

	a.stop()
	h.until(func() bool { return len(h.sockets.conns)+len(h.hub.boxes)+h.quota.held == 0 })
	require.True(t, h.send(h.from, found), "that address in UDP is somebody else")
}

func TestSwitchThatCrawlsIsTunnelledToOnceItEchoes(t *testing.T) {
	h := newHub(t, anyPort, Options{})
	a := newRank(t, 1, Options{}, h)
	crawls := func(now packet.Time) { a.Crawls(now, h.addr) }
	a.locked(crawls)
	require.False(t, a.Carries(h.addr))
	a.echoed(h)
	a.locked(crawls)
	require.True(t, a.send(h.path(), attach))
	h.expect(attach)
	require.True(t, Tunnelled(h.from))
}

func TestFrozenSwitchIsNotTunnelledTo(t *testing.T) {
	h := newHub(t, anyPort, Options{})
	a := newRank(t, 1, Options{}, h).openMailbox(h)
	a.pass(tunnelTick)
	a.silent(h.addr, a.now, 20) // the hub's loop is not turned
	a.turn()
	require.False(t, a.Carries(h.addr))
}

func TestTunnelWithoutATrial(t *testing.T) {
	h := newHub(t, anyPort, Options{})
	a := newRank(t, 1, Options{}, h)
	a.tunnels.Always = true
	require.True(t, a.send(h.path(), attach))
	h.expect(attach)
	require.False(t, a.send(a.path(), probe), "ranks are still sent to by UDP")
	require.Empty(t, a.log.String())
}

func TestMailStaysWithinAKey(t *testing.T) {
	tenant := wire.Key("the key of some tenant")
	var revoked atomic.Bool
	h := newHub(t, anyPort, Options{OtherKeys: func(wire.KeyID) []wire.Key {
		if revoked.Load() {
			return nil
		}
		return []wire.Key{tenant}
	}})
	a, b := newRank(t, 1, Options{}, h).openMailbox(h), newRank(t, 2, Options{}, h).openMailbox(h)
	c, d := newRank(t, 1, Options{Key: tenant}, h).openMailbox(h), newRank(t, 2, Options{Key: tenant}, h).openMailbox(h)
	a.send(mailboxOf(3), attach) // nobody has it
	a.mails(b, probe, h)
	c.mails(d, lookup, h)
	b.mails(a, found, h)
	d.mails(c, attach, h)
	require.Empty(t, h.got)
	require.True(t, a.Forwards(join.Mailbox(2)) && a.Carries(join.Mailbox(2)))

	revoked.Store(true)
	c.until(func() bool { return len(c.sockets.conns) == 0 })
	a.mails(b, probe, h)
}

func TestSwitchThatEncryptsForwardsNoPlainPacket(t *testing.T) {
	h := newHub(t, anyPort, Options{Hub: &Hub{Sealed: true}})
	a, b := newRank(t, 1, Options{}, h).openMailbox(h), newRank(t, 2, Options{}, h).openMailbox(h)
	sealed := bytes.Clone(probe)
	sealed[wire.ShardAt] |= wire.FlagSealed
	a.send(mailboxOf(2), probe)
	a.mails(b, sealed, h)
	a.mails(b, lookup, h)
}

func TestMailFindsAnotherSwitch(t *testing.T) {
	first, second := newHub(t, anyPort, Options{}), newHub(t, anyPort, Options{})
	a, b := newRank(t, 1, Options{}, first, second).openMailbox(first, second), newRank(t, 2, Options{}, first, second).openMailbox(first, second)
	b.mails(a, probe, first)
	a.until(func() bool { return len(a.got) > 0 }, second)
	a.expect(probe) // with no route yet, it went by both
	a.mails(b, lookup, first)

	a.silent(join.Mailbox(2), a.now, 3) // the first hangs
	a.mails(b, found, second)
}

func TestTunnelsAreDialledAgainAndClosedWhenIdle(t *testing.T) {
	h := newHub(t, anyPort, Options{})
	a, b := newRank(t, 1, Options{}, h).openMailbox(h), newRank(t, 2, Options{}, h).openMailbox(h)
	b.mails(a, probe, h)
	a.locked(func(now packet.Time) {
		a.Send(now, packet.Run{Path: mailboxOf(2), Segment: 10, Bytes: make([]byte, 20)})
		a.Flush(now)
	})
	b.until(func() bool { return len(b.got) == 2 }, h)
	b.got = nil

	h.stop()
	for _, e := range []*end{a, b} {
		e.until(func() bool { return len(e.sockets.conns) == 0 })
		e.ticks(1)
		e.until(func() bool { return e.tunnels.all[h.addr].failures > 0 })
		e.silent(join.Mailbox(3), 0, 6)
	}
	require.Equal(t, 1, strings.Count(a.log.String(), "no switchd is left"))
	require.Empty(t, b.log.String(), "it has only ever probed")

	h = newHub(t, h.addr, Options{})
	for _, e := range []*end{a, b} {
		e.ticks(1)
		e.echoed(h)
	}
	a.mails(b, probe, h)

	a.ticks(deadTicks) // the hub's loop is not turned
	a.until(func() bool { return len(a.sockets.conns) == 1 })
	a.locked(func(packet.Time) {
		require.False(t, a.tunnels.all[h.addr].trial.echoed, "a silent connection is replaced")
	})
	a.ticks(idleTicks)
	a.locked(func(now packet.Time) { require.Equal(t, packet.Never, a.Doze(now)) })
	h.until(func() bool { return len(h.hub.guests) == 1 })
}

func TestVanishedGuestIsDismissed(t *testing.T) {
	h := newHub(t, anyPort, Options{})
	a := newRank(t, 1, Options{}, h).openMailbox(h)
	h.locked(func(packet.Time) {
		for range goneReviews + 1 {
			h.hub.dismiss(nil)
		}
	})
	a.until(func() bool { return len(a.sockets.conns) == 0 })
}

// A rank that does not read costs the switch no more than it may spend, and keeps no other from its mail.
func TestForwardingIsBounded(t *testing.T) {
	for name, c := range map[string]struct{ backlog, memory, most int }{
		"by its share": {3 * 100_000, 1 << 30, 600_000},
		"by memory":    {1 << 30, 500_000, 500_000},
	} {
		t.Run(name, func(t *testing.T) {
			claimed, peak := 0, 0
			h := newHub(t, anyPort, Options{Hub: &Hub{Backlog: c.backlog}, Fits: func(n int) bool {
				if n*connectionBytes > c.memory {
					return false
				}
				claimed = n * connectionBytes
				return true
			}})
			a, b, deaf := newRank(t, 1, Options{}, h).openMailbox(h), newRank(t, 2, Options{}, h).openMailbox(h), newRank(t, 3, Options{}, h).openMailbox(h)
			deaf.mails(a, probe, h)
			idle := claimed
			for range 400 {
				a.locked(func(now packet.Time) {
					a.Send(now, packet.Run{Path: mailboxOf(3), Segment: 1000, Bytes: make([]byte, 60_000)})
					a.Flush(now)
				})
				a.turn()
				h.turn()
				h.locked(func(packet.Time) {
					for _, g := range h.hub.guests {
						require.LessOrEqual(t, g.conn.backlog.Cap(), g.held)
					}
				})
				peak = max(peak, claimed)
			}
			require.Greater(t, peak, idle+minGuestBacklog)
			require.LessOrEqual(t, peak, c.most)
			a.until(func() bool { return a.tunnels.all[h.addr].conn.backlog.Len() == 0 }, h)
			a.mails(b, probe, h)
			deaf.until(func() bool { return claimed == idle }, h)
			require.Less(t, len(deaf.got), 400*60)
		})
	}
}

func TestForwardingAllocatesNothing(t *testing.T) {
	if poll.Portable {
		t.Skip("the portable datapath allocates")
	}
	h := newHub(t, anyPort, Options{})
	a, b := newRank(t, 1, Options{}, h).openMailbox(h), newRank(t, 2, Options{}, h).openMailbox(h)
	b.mails(a, probe, h)
	run, received := packet.Run{Path: mailboxOf(2), Segment: 1000, Bytes: make([]byte, 20_000)}, 0
	count := func(packet.Path, []byte) { received++ }
	h.locked(func(packet.Time) {
		require.Zero(t, testing.AllocsPerRun(10, func() {
			for range 100 {
				a.Send(0, run)
				a.Flush(0)
				for received = 0; received < 20; {
					h.Read(0, count)
					b.Read(0, count)
				}
			}
		}))
	})
}
