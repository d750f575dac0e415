package relay

import (
	"log/slog"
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

var testKey = wire.Key("0123456789abcdef")

// A fixture is a Switch, and ranks that do only what a test tells them.
type fixture struct {
	*Switch
	t     *testing.T
	now   packet.Time
	inbox map[packet.Path][][]byte
	sent  func(datagram []byte) // if set, it sees all
}

type rank struct {
	*fixture
	wire.Sender
	path         packet.Path
	request      wire.Attach
	session, seq wire.Seq
}

// newFixture lets each option change the Config.
func newFixture(t *testing.T, options ...func(*Config)) *fixture {
	cfg := Config{Key: testKey, Memory: 1 << 20, Buffer: 1 << 20, Random: rand.New(rand.NewPCG(1, 2)), Log: slog.New(slog.DiscardHandler)}
	for _, option := range options {
		option(&cfg)
	}
	f := &fixture{Switch: New(cfg, packet.NewOutbox()), t: t, inbox: map[packet.Path][][]byte{}}
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) rank(epoch wire.Epoch, r wire.Rank, size int) *rank {
	addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(r)}), uint16(epoch))
	return &rank{
		fixture: f, Sender: wire.Sender{Token: testKey.Token(epoch), Rank: r}, path: packet.Path{Remote: addr},
		request: wire.Attach{Epoch: epoch, Size: size, Rank: r, Attempt: 1, Datagram: 1472},
	}
}

// attachAll attaches all ranks of an epoch.
func (f *fixture) attachAll(epoch wire.Epoch, size int) (ranks []*rank) {
	for r := range size {
		ranks = append(ranks, f.rank(epoch, wire.Rank(r), size))
		ranks[r].attach()
	}
	f.wait(placeDelay)
	clear(f.inbox)
	return ranks
}

func (f *fixture) flush() {
	f.Transmit(f.now)
	f.self.Out.Drain(func(to packet.Path, b []byte) {
		if f.sent != nil {
			f.sent(b)
		}
		f.inbox[to] = append(f.inbox[to], slices.Clone(b))
	})
}

// wait lets time pass, and calls Expire only when the Switch asks for it.
func (f *fixture) wait(d time.Duration) {
	end := f.now + d
	for f.Deadline() <= end {
		f.now = max(f.now, f.Deadline())
		f.Expire(f.now)
		f.flush()
	}
	f.now = end
}

func (f *fixture) dropped(want map[string]uint64) {
	f.t.Helper()
	require.Equal(f.t, want, f.self.Drops.ByName())
}

func (r *rank) say(b []byte) {
	r.Receive(r.now, r.path, b)
	r.flush()
}

func (r *rank) take() [][]byte {
	defer delete(r.inbox, r.path)
	return r.inbox[r.path]
}

func (r *rank) attach() wire.Message {
	var answer wire.Handshake
	for range 2 { // the first is challenged
		r.take()
		r.say(testKey.AppendHandshake(nil, wire.Handshake{Cookie: answer.Cookie, Message: &r.request}))
		var err error
		answer, err = wire.ParseHandshake(r.take()[0])
		require.NoError(r.t, err)
	}
	if a, ok := answer.Message.(*wire.Attached); ok && a.Session != r.session {
		r.session, r.seq = a.Session, a.Session
	}
	return answer.Message
}

func (r *rank) poll(leave bool) {
	r.say(wire.AppendControl(nil, r.Sender, &wire.Poll{Session: r.session, Leave: leave}))
}

// roster returns the latest one in the inbox.
func (r *rank) roster() (roster *wire.Roster) {
	for _, b := range r.take() {
		if m, err := wire.ParseControl(b); err == nil {
			roster = m.(*wire.Roster)
		}
	}
	return roster
}

// label is for block 0 of a sum of one byte.
func label(kind wire.Kind, leader wire.Rank, ranks wire.RankSet) *wire.Label {
	sig := wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1}
	return &wire.Label{Kind: kind, Signature: sig, Width: 8, Leader: leader, Ranks: ranks}
}

func (r *rank) packet(l *wire.Label, payload ...byte) []byte {
	r.seq++
	return wire.AppendData(nil, r.request.Size, &wire.HopHeader{Sender: r.Sender, Seq: r.seq - 1, HopLimit: 15}, l, payload, wire.PayloadCRC(payload))
}

// contribute sends 1<<rank towards rank 0.
func (r *rank) contribute() {
	r.say(r.packet(label(wire.KindPartial, 0, wire.Only(r.Rank)), 1<<r.Rank))
}

// payloads acknowledges the data in the inbox, and returns its payloads end to end.
func (r *rank) payloads() (all []byte) {
	var d wire.Data
	for _, b := range r.take() {
		if d.Parse(b) == nil {
			all = append(all, d.Payload...)
			r.say((&wire.Ack{Sender: r.Sender, Next: d.Seq + 1, Credit: 100}).Append(nil))
		}
	}
	return all
}
