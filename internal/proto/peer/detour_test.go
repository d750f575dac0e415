package peer

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Two ranks with mailboxes, of which the first probes the second.
type walled struct {
	pair
	*Peer
	direct func(source uint8) bool
	mail   bool
	silent map[netip.AddrPort]int
}

func anyPort(uint8) bool { return true }
func noPort(uint8) bool  { return false }

func newWalled(t *testing.T, addrs ...string) *walled {
	w := &walled{pair: pair{t: t}, direct: noPort, mail: true, silent: map[netip.AddrPort]int{}}
	table := new(join.Table)
	for i, addr := range addrs {
		rails := []wire.Rail{{Addr: netip.MustParseAddrPort(addr), Datagram: 1472}}
		table.Cards = append(table.Cards, wire.Card{Nonce: wire.Nonce(i + 1), Host: uint64(i), Mailbox: true, Rails: rails})
	}
	for r := range w.sets {
		out := packet.NewOutbox()
		port := hop.NewPort(out, 1<<20)
		port.Spread(4)
		w.sets[r] = New(Config{
			Port: port, Out: out, Self: wire.Sender{Rank: wire.Rank(r)}, Card: &table.Cards[r], Table: table, DeadAfter: 10 * time.Second,
			View: member.NewView(0, wire.Rank(r), 2, 10*time.Second, noCalls{}), Received: func(wire.Rank) wire.Operation { return 0 },
			Silent: func(_ packet.Time, addr netip.AddrPort, _ packet.Time) { w.silent[addr]++ },
		})
	}
	w.Peer = w.sets[0].At(1)
	return w
}

func (w *walled) run(d time.Duration) {
	for end := w.now + d; w.now < end; w.now += 100 * time.Millisecond {
		w.Probe(w.now)
		w.sets[0].Crawling(w.now)
		for len(w.sets[0].cfg.Out.Runs()) > 0 {
			w.sets[0].cfg.Out.Drain(func(to packet.Path, datagram []byte) {
				if forwarded := join.IsMailbox(to.Remote); forwarded && w.mail || !forwarded && w.direct(to.Source) {
					w.sets[1].At(0).Reply(to, w.parse(datagram))
				}
			})
			w.sets[1].cfg.Out.Drain(func(_ packet.Path, datagram []byte) {
				_, err := w.Answered(w.now, w.parse(datagram))
				require.NoError(w.t, err)
			})
		}
	}
}

const here, there = "192.168.7.2:7500", "192.168.7.3:7500"

func (w *walled) goesTo(addr netip.AddrPort) {
	w.t.Helper()
	require.Equal(w.t, addr, w.Hop.Path.Remote)
	require.Equal(w.t, []netip.AddrPort{addr}, w.Rails())
	require.Equal(w.t, join.IsMailbox(addr), w.detour.taken)
	require.Equal(w.t, 1472, w.sets[0].Datagram())
}

func TestMailboxIsUsedOnlyWhileNothingElseAnswers(t *testing.T) {
	w, direct := newWalled(t, here, there), netip.MustParseAddrPort(there)
	w.run(join.MailboxAfter + maxTrial - 100*time.Millisecond)
	require.Empty(t, w.Rails(), "a direct connection may yet be made")
	w.run(200 * time.Millisecond)
	w.goesTo(join.Mailbox(2))

	w.run(5 * time.Second)
	tried := w.silent[direct]
	w.direct = anyPort
	w.run(retryRest / 2)
	require.Equal(t, tried, w.silent[direct], "it rests between bursts")
	w.run(retryRest / 2)
	w.goesTo(direct)

	w.direct = noPort
	w.run(5 * time.Second)
	w.goesTo(join.Mailbox(2))
	w.direct, w.mail = anyPort, false
	w.run(time.Second / 2)
	w.goesTo(direct)
}

func TestPeerWithTheSameAddressNeedsNoTrial(t *testing.T) {
	w := newWalled(t, here, here)
	w.run(time.Millisecond)
	w.goesTo(join.Mailbox(2))
}

func TestPeerThatWasOnlyFrozenStaysDirect(t *testing.T) {
	w := newWalled(t, here, there)
	for range 3 {
		w.direct, w.mail = noPort, false
		w.run(3 * time.Second)
		w.mail = true // that answer is the first to come
		w.run(time.Millisecond)
		require.False(t, w.detour.taken)
		w.direct = anyPort
		w.run(time.Second)
		w.goesTo(netip.MustParseAddrPort(there))
	}
}

func TestOwnMailboxIsOpenUntilEveryPeerHasProbed(t *testing.T) {
	w := newWalled(t, here, there)
	w.direct = anyPort
	w.run(join.MailboxAfter - 50*time.Millisecond)
	require.Empty(t, w.silent)
	w.run(time.Second)
	require.Len(t, w.silent, 1)
	require.Positive(t, w.silent[join.Mailbox(1)])

	clear(w.silent)
	w.Reply(packet.Path{Remote: netip.MustParseAddrPort(there)}, new(wire.Probe))
	w.sets[0].cfg.Out.Drain(func(packet.Path, []byte) {})
	w.run(time.Second)
	require.Empty(t, w.silent)
}

func TestHopKeepsToTheMainPortUntilAnotherIsAnswered(t *testing.T) {
	w := newWalled(t, here, there)
	w.direct = anyPort
	w.run(time.Millisecond)
	require.False(t, w.Hop.MainPortOnly)

	w = newWalled(t, here, there)
	w.direct = func(source uint8) bool { return source == 0 }
	w.run(time.Minute)
	require.True(t, w.Hop.MainPortOnly)
	w.goesTo(netip.MustParseAddrPort(there))
	w.direct = func(source uint8) bool { return source != 0 }
	w.run(time.Second / 2)
	require.False(t, w.Hop.MainPortOnly)
}
