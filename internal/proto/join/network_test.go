package join

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const ms = time.Millisecond

// A network is one directory and some processes, which advance in steps of 5 ms.
type network struct {
	t         *testing.T
	now       packet.Time
	random    *rand.Rand
	loss      float64
	directory *Rendezvous
	processes []*process
	openUntil map[wire.Nonce]packet.Time // mailboxes
}

type process struct {
	*Agent
	addr netip.AddrPort
	dead bool
}

func newNetwork(t *testing.T) *network {
	return &network{t: t, random: seeded(1), directory: newDesk().Rendezvous, openUntil: map[wire.Nonce]packet.Time{}}
}

// start starts the i-th process, on a host named host-i.
func (n *network) start(rank wire.Rank, size int, changes ...func(*Config)) *process {
	i := len(n.processes)
	addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 51, 100, byte(i)}), 1)
	cfg := Config{
		Job: "job", Rank: rank, Size: size, Directories: []netip.AddrPort{directoryAddr}, Key: testKey, Random: n.random,
		Card: wire.Card{Nonce: wire.Nonce(100 + i), Host: uint64(i), Name: fmt.Sprint("host-", i), Rails: []wire.Rail{{Addr: addr, Datagram: 1472}}},
	}
	for _, change := range changes {
		change(&cfg)
	}
	p := &process{Agent: NewAgent(cfg, packet.NewOutbox(), new(packet.Drops), func() bool { return true }), addr: addr}
	n.processes = append(n.processes, p)
	return p
}

func (n *network) startJob(size int) (job []*process) {
	for r := range size {
		job = append(job, n.start(wire.Rank(r), size))
	}
	return job
}

func (n *network) run(d time.Duration) {
	for end := n.now + d; n.now < end; n.now += 5 * ms {
		for _, p := range n.processes {
			if !p.dead && n.now >= p.Deadline() {
				p.Expire(n.now)
			}
			p.gate.out.Drain(func(to packet.Path, b []byte) { n.deliver(p.addr, to.Remote, b) })
		}
		n.directory.Expire(n.now)
		n.directory.gate.out.Drain(func(to packet.Path, b []byte) { n.deliver(directoryAddr, to.Remote, b) })
	}
}

func (n *network) deliver(from, to netip.AddrPort, b []byte) {
	i := slices.IndexFunc(n.processes, func(p *process) bool { return p.addr == to && !p.dead })
	if owner, forwarded := MailboxOwner(to.Addr()); forwarded && n.now < n.openUntil[owner] {
		i = slices.IndexFunc(n.processes, func(p *process) bool { return p.Card.Nonce == owner && !p.dead })
		from = Mailbox(n.processes[slices.IndexFunc(n.processes, func(p *process) bool { return p.addr == from })].Card.Nonce)
	}
	switch kind, _, _ := wire.Peek(b); {
	case n.random.Float64() < n.loss:
	case to == directoryAddr:
		n.directory.Receive(n.now, packet.Path{Remote: from}, b)
	case i < 0:
	case kind.Request():
		n.processes[i].Serve(n.now, packet.Path{Remote: from}, b)
	default:
		if m := n.processes[i].Client.Open(from, b); m != nil {
			n.processes[i].Answered(from, m)
		}
	}
}

// joined checks that all have one table, which lists them in this order.
func (n *network) joined(members ...*process) *Table {
	n.t.Helper()
	want, _ := members[0].Result()
	require.NotNil(n.t, want)
	require.Len(n.t, want.Cards, len(members))
	for r, p := range members {
		table, err := p.Result()
		require.NoError(n.t, err)
		require.Equal(n.t, want, table)
		require.Equal(n.t, p.Card, table.Cards[r])
	}
	return want
}

func (n *network) refused(reason string, processes ...*process) {
	n.t.Helper()
	for _, p := range processes {
		_, err := p.Result()
		require.ErrorContains(n.t, err, reason, p.Card.Name)
	}
}

func (n *network) says(p *process, want string) {
	n.t.Helper()
	_, words := p.Progress(n.now)
	require.Contains(n.t, words, want)
}
