package join

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestMailboxNamesItsOwner(t *testing.T) {
	owner, is := MailboxOwner(Mailbox(1<<63 + 5).Addr())
	require.True(t, is)
	require.Equal(t, wire.Nonce(1<<63+5), owner)
	for _, addr := range []netip.AddrPort{{}, netip.MustParseAddrPort("1.0.0.0:1"), netip.MustParseAddrPort("[100:0:0:1::]:1")} {
		require.False(t, IsMailbox(addr), addr)
	}
}

// withMailbox gives a process one that is open for a second after each mention of a mailbox.
func (n *network) withMailbox(cfg *Config) {
	nonce := cfg.Card.Nonce
	cfg.Card.Mailbox = true
	cfg.Silent = func(now packet.Time, addr netip.AddrPort, _ packet.Time) {
		if IsMailbox(addr) {
			n.openUntil[nonce] = now + time.Second
		}
	}
}

func unreachable(cfg *Config) {
	cfg.Card.Rails[0].Addr = netip.AddrPortFrom(cfg.Card.Rails[0].Addr.Addr(), 9)
}

func TestJobFormsThroughMailboxes(t *testing.T) {
	n := newNetwork(t)
	var job []*process
	for r := range wire.Rank(6) { // more than a page
		job = append(job, n.start(r, 6, n.withMailbox, unreachable))
	}
	n.run(time.Second)
	n.joined(job...)

	n.run(5 * time.Second)
	require.Less(t, n.openUntil[job[0].Card.Nonce], n.now)
	replacement := n.start(0, 1, n.withMailbox, unreachable, func(cfg *Config) { cfg.Replacement = true })
	n.run(stuckAfter + 2*time.Second)
	require.Equal(t, []wire.Card{replacement.Card}, job[0].Replacements(n.now))
}

func TestJobThatFormsDirectlyOpensNoMailbox(t *testing.T) {
	n := newNetwork(t)
	job := []*process{n.start(0, 2, n.withMailbox), n.start(1, 2, n.withMailbox)}
	n.run(5 * time.Second)
	n.joined(job...)
	require.Empty(t, n.openUntil)
}

func TestProgressSaysThatASwitchMayYetForward(t *testing.T) {
	n := newNetwork(t)
	n.start(0, 2, unreachable, func(cfg *Config) { cfg.Card.Mailbox = true }) // which never opens
	p := n.start(1, 2, n.withMailbox)
	n.run(time.Second)
	n.says(p, "a switchd that both can dial by TCP forwards between them")
}
