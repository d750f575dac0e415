package steer

import (
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/lb"
	"github.com/braid-collectives/braid/wire"
)

const ranks = 4

// uplinksTo returns rank 0's, to switches at so many addresses, once the epoch has its datagram.
func uplinksTo(addresses int) *Uplinks {
	out := packet.NewOutbox()
	switches := NewSwitches(hop.NewPort(out, 1<<20), slog.New(slog.DiscardHandler))
	var rails []wire.Rail
	for i := range uint16(addresses) {
		rails = append(rails, wire.Rail{Addr: netip.AddrPortFrom(netip.IPv6Loopback(), 7400+i), Datagram: 1472})
	}
	switches.Set(rails, nil)
	us := NewUplinks(0, switches, Config{Out: out, Client: join.NewClient(nil, 1, out, new(packet.Drops)), Request: wire.Attach{Size: ranks}})
	us.SetDatagram(0, 1472)
	return us
}

func attach(t *testing.T, u *Uplink, id wire.Nonce) {
	u.Answered(0, &wire.Attached{Switch: id})
	u.Answered(0, &wire.Attached{Switch: id, Attempt: u.dialer.Attempt()})
	require.Equal(t, Polled|Changed, roster(t, u, 1, ranks))
}

func roster(t *testing.T, u *Uplink, version wire.Seq, served int) News {
	news, err := u.Receive(0, &wire.Roster{Version: version, Ranks: wire.Everyone(served)})
	require.NoError(t, err)
	return news
}

func TestRostersTellWhatHasBroken(t *testing.T) {
	u := uplinksTo(1).Firsts()[0]
	attach(t, u, 7)
	require.Equal(t, Polled, roster(t, u, 1, ranks))
	require.Equal(t, Polled|Changed|LinkLost, roster(t, u, 2, ranks))
	require.Equal(t, Polled|Changed|PathChanged, roster(t, u, 4, 3))
	require.Equal(t, Polled, roster(t, u, 3, ranks), "it was overtaken")
	require.False(t, u.Serves(3))
}

func TestASilentSwitchIsGivenUpSoonerWhileStripesWait(t *testing.T) {
	for waitingSince, want := range map[packet.Time]time.Duration{0: 500 * time.Millisecond, packet.Never: 900 * time.Millisecond} {
		u, now := uplinksTo(1).Firsts()[0], packet.Time(0)
		attach(t, u, 7)
		for u.Expire(now, waitingSince) != PathChanged {
			now = u.Deadline(waitingSince)
		}
		require.Equal(t, []any{want, true, (*hop.Hop)(nil)}, []any{now, u.Failed(), u.Hop})
	}
}

func TestASecondAddressOfASwitchBecomesARail(t *testing.T) {
	us := uplinksTo(2)
	first, second := us.Firsts()[0], us.Firsts()[1]
	attach(t, first, 7)
	second.Answered(0, &wire.Attached{Switch: 7})
	second.Answered(0, &wire.Attached{Switch: 7, Attempt: first.dialer.Attempt()})
	require.Equal(t, []int{2, 1}, []int{first.Hop.Rails(), us.Serving()})
	require.Same(t, first, us.Session(second.Addr, 0))
}

func TestRanksChooseAlikeHoweverTheyListTheirSwitches(t *testing.T) {
	choices := func(ids ...wire.Nonce) (chosen []wire.Nonce) {
		us := uplinksTo(len(ids))
		for i, u := range us.Firsts() {
			attach(t, u, ids[i])
		}
		s := NewSplit(us, nil, false)
		for range 12 {
			chosen = append(chosen, s.Choose(1, true, Route{Spills: true}).ID())
			s.Start(0, &Delegates{leader: 1}, true, Route{Spills: true})
		}
		return chosen
	}
	require.Equal(t, choices(7, 8, 9), choices(9, 7, 8))
	require.Subset(t, choices(7, 8, 9), []wire.Nonce{7, 8, 9})
}

func TestAdviceIsFollowedExactlyAWindowLater(t *testing.T) {
	s := NewSplit(uplinksTo(0), nil, false)
	s.SetWindow(100, 10)
	s.Complete(30, 130, Advice{Shares: spreadAdvice | lb.Spill})
	s.Follow(129)
	require.False(t, s.spread)
	s.Follow(130)
	require.True(t, s.spread)
}

func TestASwitchIsTheBottleneckIfAPeerAnswersWellBeforeIt(t *testing.T) {
	const target = 8 * time.Millisecond
	u := uplinksTo(1).Firsts()[0]
	attach(t, u, 7)
	for behind, want := range map[time.Duration]bool{target / 16: false, target: true} {
		var test bottleneckTest
		test.begin(time.Second, 1, target, u, 2)
		test.peerAnswered(time.Second+target, 2)
		test.switchAnswered(time.Second+target+behind, u)
		require.Equal(t, want, test.atSwitch)
		require.Equal(t, want, test.due(1+16, 32, false), "a switch that passes is tested more rarely")
	}
}
