package hop

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/recovery"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// bulkBytes on their way make more QPs worth their system calls. One call sends from one port only.
const bulkBytes = 256 << 10

// A prober sends and answers the probes that find a rail's MTU, and the source ports that get through on it.
type prober struct {
	to        *Neighbour
	out       *recovery.Sender
	cfg       *rail.Config
	mtuRounds uint8 // that it has answered
}

// probeMTU sends the probes that a rail is due. They take the QP of the packet that goes beside them.
func (p *prober) probeMTU(now packet.Time, via rail.QP) {
	round, lengths := p.out.Rails.Of(via).MTUProbes(now, p.to.Datagram)
	for _, length := range lengths {
		probe := wire.MTUProbe{Rail: uint8(via.Rail()), Round: round, Length: max(0, length-p.to.Seal.Overhead())}
		p.to.writeProbe(p.out.Rails.Addr(via), &probe)
	}
}

// doubt probes source ports, with the main one, because a control packet has gone unanswered.
func (p *prober) doubt(now packet.Time) {
	for i := range p.out.Rails.List {
		if p.mayHash(i) && p.out.Rails.List[i].QPs.MayProbe(now, true) {
			p.probeSources(now, i, true)
		}
	}
}

// explore validates ports for the QPs that lack one, if there is use for them with so many packets waiting.
func (p *prober) explore(now packet.Time, waiting int) {
	rails := &p.out.Rails
	bulk := (waiting+p.out.InFlight())*p.to.Datagram >= bulkBytes
	troubled := p.out.Timer.TimedOut() || rails.Acks.Troubled(now)
	for i := range rails.List {
		qps := &rails.List[i].QPs
		if !bulk {
			qps.PreferMain(now)
		}
		if (bulk || troubled || qps.Spare() != 0) && qps.MayProbe(now, troubled) && qps.WantPort() && p.mayHash(i) {
			p.probeSources(now, i, troubled || !qps.UseMain())
		}
	}
}

// mayHash reports whether the source port can make a difference to a rail.
func (p *prober) mayHash(i int) bool {
	return p.cfg.Sources > 1 && p.to.hasPath() && !p.to.address(i).Addr().IsLoopback()
}

func (p *prober) probeSources(now packet.Time, i int, main bool) {
	p.out.Rails.List[i].QPs.Probe(now, main, func(source uint8) {
		p.to.writeProbe(rail.Addr{Rail: uint8(i), Source: source}, &wire.MTUProbe{Port: true, Rail: uint8(i), Round: source})
	})
}

// spare is a source port that control packets on a rail take beside the main one, or 0.
func (p *prober) spare(i int) uint8 {
	if i >= len(p.out.Rails.List) {
		return 0
	}
	return p.out.Rails.List[i].QPs.Spare()
}

// receive handles a probe or an answer.
func (p *prober) receive(now packet.Time, datagram []byte) error {
	message, err := wire.ParseControl(datagram)
	probe, ok := message.(*wire.MTUProbe)
	switch {
	case err != nil:
		return err
	case !ok:
		return wire.ErrMalformed
	case !probe.Reply && probe.Port:
		p.answer(uint8(int(probe.Round)%p.cfg.Sources), &wire.MTUProbe{Reply: true, Port: true, Rail: probe.Rail, Round: probe.Round})
	case !probe.Reply:
		p.answerMTU(probe)
	case int(probe.Rail) >= len(p.out.Rails.List):
	case probe.Port:
		taken := p.out.Rails.List[probe.Rail].QPs.Answered(now, probe.Round)
		if taken {
			p.out.Timer.Hasten()
		}
	default:
		p.learnMTU(now, probe)
	}
	return nil
}

// answerMTU answers every second round from a further source port too, since no data may have come to show that
// acknowledgements take a dead path.
func (p *prober) answerMTU(probe *wire.MTUProbe) {
	reply := wire.MTUProbe{Reply: true, Rail: probe.Rail, Round: probe.Round, Reached: uint16(probe.Length + p.to.Seal.Overhead())}
	source := p.out.Rails.Acks.Source()
	if p.mtuRounds%2 == 1 {
		source = uint8((int(source) + 1 + int(p.mtuRounds/2)) % p.cfg.Sources)
	}
	if reply.Reached < wire.MinDatagram {
		p.mtuRounds++
	}
	p.answer(source, &reply)
}

// answer replies on every rail, since the asker's numbers for them are not this end's. The reply leaves from the ports that
// are thought to work, and from one that may not have been tried.
func (p *prober) answer(untried uint8, reply *wire.MTUProbe) {
	for i := 0; p.to.hasPath() && i < p.to.Rails(); i++ {
		sources := []uint8{p.out.Rails.Acks.Source(), untried}
		if spare := p.spare(i); spare != 0 {
			sources = append(sources, spare)
		}
		slices.Sort(sources)
		for _, source := range slices.Compact(sources) {
			p.to.writeProbe(rail.Addr{Rail: uint8(i), Source: source}, reply)
		}
	}
}

func (p *prober) learnMTU(now packet.Time, reply *wire.MTUProbe) {
	r := &p.out.Rails.List[reply.Rail]
	if r.MTU.Answered(now, reply.Round, int(reply.Reached)) {
		p.out.Restart(now, int(reply.Rail))
	}
	if int(reply.Reached) < wire.MinDatagram { // the end of a round
		p.probeMTU(now, r.CurrentQP())
	}
}
