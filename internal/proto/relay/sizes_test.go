package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// pair attaches a job of two ranks, one to each of the first two switches.
func (w *web) pair(epoch wire.Epoch, datagram uint16) (near, far *rank) {
	near, far = w.switches[0].rank(epoch, 0, 2), w.switches[1].rank(epoch, 1, 2)
	for _, r := range []*rank{near, far} {
		r.request.Datagram = datagram
		r.attach()
	}
	w.wait(10 * ms)
	return near, far
}

// pour sends so many full partials towards a leader.
func (r *rank) pour(leader wire.Rank, packets int) {
	payload := make([]byte, int(r.request.Datagram)-wire.DataHeaderLen(r.request.Size))
	l := label(wire.KindPartial, leader, wire.Only(r.Rank))
	l.Width, l.Signature.Count = uint32(len(payload)), 1<<47
	for range packets {
		l.Block = wire.Block(r.seq)
		r.Receive(r.now, r.path, r.packet(l, payload...))
	}
	r.flush()
	require.Zero(r.t, r.self.Drops[packet.Malformed])
}

func TestJumboPacketsOutliveTheirJobOnALinkThatASmallerJobUses(t *testing.T) {
	w := newWeb(t, [][]int{{2}, {2}, {}}, 0)
	near, far := w.pair(7400, wire.MaxDatagram)
	for range 20 { // the uplink's window opens
		near.pour(1, 80)
		w.wait(2 * ms)
		far.payloads()
	}
	w.wait(50 * ms)

	var delayed [][]byte
	w.carries = func(from, _ int, b []byte) bool {
		kind, _, _ := wire.Peek(b)
		if from == 0 && kind == wire.KindPartial {
			delayed = append(delayed, b)
			return false
		}
		return true
	}
	near.pour(1, 400)
	near.poll(true)
	far.poll(true)
	w.wait(10 * ms)
	near, far = w.pair(7401, 1472)
	w.carries = func(int, int, []byte) bool { return true }
	for _, b := range delayed {
		w.switches[2].Receive(w.switches[2].now, packet.Path{Remote: meshAddr(0)}, b)
	}
	w.wait(300 * ms)

	near.say(near.packet(label(wire.KindPartial, 1, wire.Only(0)), 42))
	w.wait(10 * ms)
	require.Equal(t, []byte{42}, far.payloads())
	w.wait(time.Second)
	require.Equal(t, 1472, w.switches[0].links.All()[0].Hop.Datagram, "the link follows its jobs once the long packets are gone")
}

func TestFindingsThatNameRanksOutsideTheJobAreNotKept(t *testing.T) {
	f := newFixture(t)
	r := f.attachAll(1, 2)[0]
	verdict := wire.Finding{Kind: "late", Ranks: []wire.Rank{1, 2}}
	r.say(wire.AppendControl(nil, r.Sender, &wire.Findings{Job: r.Token, Verdicts: []wire.Finding{verdict}}))
	require.Empty(t, f.reporter.Diagnosis(f.now, f.jobs.Get(r.Token)).Verdicts)
	f.dropped(map[string]uint64{"malformed": 1})
}
