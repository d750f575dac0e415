package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/wire"
)

var forgedSeeds = flag.Uint64("forged", 60, "seeds in the test of forged packets")

const (
	// A forged data packet is numbered so far beyond an honest one that the receiver takes both.
	forgedAhead = 1024
	// A job that forgeries keep breaking would shrink for ever.
	forgedEpochs = 4
)

// A forger sits before every rank of a simulated job. Beside the packets that arrive it delivers others, which are
// intact and of the live epoch, and which no honest sender would make. They may spoil results and break the group.
type forger struct {
	*run
	perturber
	data, control float64 // the chances for each packet
	setup         bool    // it does not wait for the job to have joined
	forged        Counts
}

// forge plays a seed's Scenario with a forger. It returns what was forged, and an error if a Machine panicked.
func forge(seed uint64) (Counts, error) {
	s, random := Generate(seed), rand.New(rand.NewPCG(seed, 3))
	s.Long = nil
	s.Encrypt = false // a sealed packet is opened first, and then like any other
	if random.IntN(2) == 0 {
		s.Weather, s.Faults = Weather{Latency: s.Weather.Latency}, nil
	}
	if random.IntN(4) == 0 {
		s.Geometry = collective.Geometry{Datagram: wire.MinDatagram}
	}
	f := &forger{
		run: newRun(s, nil), perturber: perturber{Rand: random, size: s.Ranks}, forged: Counts{},
		data: pick(random, 0, 0.03, 0.3, 1), control: pick(random, 0, 0.01, 0.1), setup: random.IntN(4) == 0,
	}
	f.net.carry, f.net.tap, f.net.nowhere = f.carry, f.intrude, new(host)
	return f.forged, f.guard(func() {
		f.net.run(timeout+deadAfter, func() bool { return f.running == 0 || len(f.epochs) > forgedEpochs })
	})
}

// victimAt returns the rank that runs on a host, or nil.
func (f *forger) victimAt(h *host) *process {
	i := slices.IndexFunc(f.processes, func(p *process) bool { return p.host == h && p.node != nil && !p.over })
	if i < 0 {
		return nil
	}
	return f.processes[i]
}

func (f *forger) carry(along flow, datagram []byte) {
	if along.to == f.net.nowhere {
		return
	}
	f.net.send(along, withoutForgedRanges(datagram))
	victim := f.victimAt(along.to)
	if victim == nil {
		return
	}
	victim.node.HungAfter = time.Second // so that there are judges
	if victim.group == nil && !f.setup {
		return
	}
	f.cards = f.cards[:0]
	for i, p := range f.processes {
		f.cards = append(f.cards, p.card(i))
	}
	kind, sender, _ := wire.Peek(datagram)
	if f.IntN(16) == 0 {
		f.perturb(&sender.Rank)
	}
	var forgery []byte
	switch {
	case kind == wire.KindSegment && f.Float64() < f.data:
		forgery = f.forgeSegment(along, sender, datagram)
	case isData(datagram) && f.Float64() < f.data:
		forgery = f.forgeData(sender, datagram)
	case f.Float64() >= f.control:
	case kind.Handshake():
		forgery = f.forgeHandshake(datagram)
	default:
		forgery = f.forgeControl(sender, datagram)
	}
	if forgery == nil {
		return
	}
	f.deliver(along, forgery)
}

// deliver sends a forgery whole, or now and then in pieces, which may be changed or cut up in their turn.
func (f *forger) deliver(along flow, forgery []byte) {
	kind, sender, _ := wire.Peek(forgery)
	f.forged[describeForgery(kind, sender.Switch)]++
	if f.IntN(16) > 0 {
		delay := f.net.upTo(pick[time.Duration](f.Rand, 2, 2, 20) * f.Weather.Latency)
		f.net.after(delay, func() { f.net.deliver(along, f.IntN(8) == 0, forgery) })
		return
	}
	piece := wire.Cut(forgery, 40+len(forgery)/(1+f.IntN(4)))
	for more := true; more; more = piece.Next(forgery) {
		changed := piece
		if f.IntN(4) == 0 {
			changed.Count, changed.Index, changed.Part = 1+f.IntN(5), f.IntN(5), nil
			changed.Length += f.IntN(3)
		}
		f.deliver(along, changed.Append(nil))
	}
}

func describeForgery(kind wire.Kind, bySwitch bool) string {
	return fmt.Sprintf("kind %d, by a switch: %t", kind, bySwitch)
}

// withoutForgedRanges keeps an acknowledgement of forgeries from the honest sender, which would disown all of it.
func withoutForgedRanges(datagram []byte) []byte {
	var ack wire.Ack
	if ack.Parse(datagram) != nil {
		return datagram
	}
	for ack.Count > 0 && ack.Ranges[ack.Count-1].Start >= forgedAhead/2 {
		ack.Count--
	}
	return ack.Append(nil)
}

func (f *forger) forgeData(sender wire.Sender, datagram []byte) []byte {
	var d wire.Data
	if d.Parse(datagram) != nil {
		return nil
	}
	f.changeData(&d)
	d.Sender, d.Seq = sender, d.Seq+wire.Seq(forgedAhead+f.IntN(256))
	return wire.AppendData(nil, f.size, &d.HopHeader, &d.Label, d.Payload, wire.PayloadCRC(d.Payload))
}

func (f *forger) changeData(d *wire.Data) {
	if f.IntN(8) == 0 {
		f.perturb(&d.HopHeader)
	}
	f.perturber.data(d)
}

func (f *forger) forgeHandshake(datagram []byte) []byte {
	h, err := wire.ParseHandshake(datagram)
	if err != nil {
		return nil
	}
	f.perturb(h.Message)
	return f.key.AppendHandshake(nil, h)
}

// forgeControl changes a packet, or half of the time makes up one of any kind.
func (f *forger) forgeControl(sender wire.Sender, datagram []byte) []byte {
	var ack wire.Ack
	var numbering wire.Numbering
	m, err := wire.ParseControl(datagram)
	switch {
	case f.IntN(2) == 0:
		m = f.invent(sender)
	case err == nil:
	case ack.Parse(datagram) == nil:
		f.perturb(&ack)
		ack.Sender, ack.Count = sender, ack.Count%(wire.MaxAckRanges+1)
		return ack.Append(nil)
	case numbering.Parse(datagram) == nil:
		f.perturb(&numbering)
		numbering.Sender, numbering.Count = sender, numbering.Count%(wire.MaxRecipients+1)
		return numbering.Append(nil)
	default:
		m = f.invent(sender)
	}
	f.perturb(m)
	return wire.AppendControl(nil, sender, m)
}

func (f *forger) invent(sender wire.Sender) wire.Message {
	some := wire.Rank(f.IntN(f.size))
	from := wire.Party{Rank: sender.Rank}
	if sender.Switch {
		from = wire.Party{Switch: 1}
	}
	operation := wire.Operation(f.IntN(f.Operations + 2))
	return pick[wire.Message](f.Rand,
		&wire.Probe{To: some, Reply: f.IntN(2) == 0, Status: wire.Status{Entered: operation, Completed: operation}},
		&wire.Repair{Partials: f.IntN(2) == 0, Operation: operation, Block: wire.Block(f.IntN(3)), Datagrams: f.number(1)},
		&wire.Vote{Phase: wire.Prepare + wire.Phase(f.IntN(int(wire.Decided))), Decision: &wire.Decision{Epoch: wire.Epoch(f.Uint64())}},
		&wire.Report{From: from, Entered: operation, Still: time.Minute, Hops: []wire.HopReport{{To: wire.Party{Rank: some}, Packets: 100}}},
		&wire.Findings{Round: wire.Seq(f.Uint32()), Verdicts: []wire.Finding{{Kind: "hung-outside", Ranks: []wire.Rank{some}}}},
		&wire.Roster{Ranks: f.set()}, &wire.Poll{}, &wire.Pulse{}, &wire.Flood{},
		&wire.MTUProbe{Reply: f.IntN(2) == 0, Round: uint8(f.IntN(3)), Reached: wire.MinDatagram},
	)
}

func TestRanksSurviveForgedPackets(t *testing.T) {
	if testing.Short() {
		t.Skip("one goroutine simulates it all")
	}
	total := Counts{}
	for seed := range *forgedSeeds {
		forged, err := forge(seed)
		require.NoError(t, err, "seed %d", seed)
		total.add(forged)
	}
	for _, name := range []string{forgedPreamble, forgedStreamed, forgedSegments, describeForgery(wire.KindSegment, true)} {
		require.Positive(t, total[name], name)
	}
	for kind := wire.KindPartial; kind <= wire.KindMTUProbe; kind++ {
		require.Positive(t, total[describeForgery(kind, false)], "kind %d from a rank", kind)
		require.Positive(t, total[describeForgery(kind, true)], "kind %d from a switch", kind)
	}
}

func FuzzRanksOfALiveEpoch(f *testing.F) {
	f.Add(uint64(1) << 32)
	f.Fuzz(func(t *testing.T, seed uint64) {
		_, err := forge(seed)
		require.NoError(t, err)
	})
}

// Verdicts on slowness need a fault that lasts for many rounds, which stray packets never make.
func TestJudgesSurviveForgedReports(t *testing.T) {
	const size, rounds = 5, 30
	for seed := range uint64(200) {
		p, doctor := perturber{Rand: rand.New(rand.NewPCG(seed, 4)), size: size}, diagnosis.NewDoctor(0, size, time.Second)
		reports := make([]wire.Report, size)
		for r := range reports {
			reports[r] = wire.Report{From: wire.Party{Rank: wire.Rank(r)}, Span: time.Second}
			for i := 1; i < size; i++ {
				to := wire.Rank((r + i) % size)
				reports[r].Hops = append(reports[r].Hops, wire.HopReport{To: wire.Party{Rank: to}, Packets: 100, Busy: time.Millisecond})
			}
		}
		for range rounds {
			p.perturb(&reports[p.IntN(size)])
			for i := range reports {
				r := &reports[i]
				r.Entered, r.Completed, r.Inside = r.Entered+1, r.Completed+1, r.Inside+time.Second
				if m, err := wire.ParseControl(wire.AppendControl(nil, wire.Sender{}, r)); err == nil {
					doctor.Hear(m.(*wire.Report))
				}
			}
			_, err := wire.ParseControl(wire.AppendControl(nil, wire.Sender{}, diagnosis.NewFindings(1, 0, 1, doctor.Judge())))
			require.NoError(t, err, "seed %d", seed)
		}
	}
}
