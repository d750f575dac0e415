package hop

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/pmtu"
	"github.com/braid-collectives/braid/wire"
)

// SetMTU gives the longest datagram that the first rail is known to carry. Without it, that rail is taken to carry
// any until it loses some. Further rails are probed.
func (h *Hop) SetMTU(limit int) {
	h.firstMTU = max(limit, wire.MinDatagram)
	if len(h.out.rails) > 0 {
		h.out.rails[0].mtu = pmtu.NewPath(h.firstMTU)
	}
}

// probeMTU sends the probes that a rail is due. They take the QP of the packet that goes beside them.
func (h *Hop) probeMTU(now packet.Time, via qpID) {
	r := &h.out.rails[via.rail()]
	round, lengths := r.mtu.Probes(now, h.Datagram, r.roundTrip.Timeout())
	for _, length := range lengths {
		probe := wire.MTUProbe{Rail: uint8(via.rail()), Round: round, Length: max(0, length-h.Seal.Overhead())}
		h.port.out.Control(h.pathOf(via), h.Seal.Seal(wire.AppendControl(h.port.out.Tail(), h.Self, &probe)))
	}
}

func (h *Hop) receiveMTUProbe(now packet.Time, datagram []byte) error {
	message, err := wire.ParseControl(datagram)
	probe, ok := message.(*wire.MTUProbe)
	switch {
	case err != nil:
		return err
	case !ok:
		return wire.ErrMalformed
	case !probe.Reply && probe.Port:
		h.answerFrom(uint8(int(probe.Round)%h.port.sources), &wire.MTUProbe{Reply: true, Port: true, Rail: probe.Rail, Round: probe.Round})
	case !probe.Reply:
		h.answerMTUProbe(probe)
	case int(probe.Rail) >= len(h.out.rails):
	case probe.Port:
		h.learnSource(now, &h.out.rails[probe.Rail], probe.Round)
	default:
		h.learnMTU(now, probe)
	}
	return nil
}

// answerMTUProbe answers every second round from a further source port too, since no data may have come to show that
// acknowledgements take a dead path.
func (h *Hop) answerMTUProbe(probe *wire.MTUProbe) {
	reply := wire.MTUProbe{Reply: true, Rail: probe.Rail, Round: probe.Round, Reached: uint16(probe.Length + h.Seal.Overhead())}
	source := h.out.ackQP.source
	if h.mtuRounds%2 == 1 {
		source = uint8((int(source) + 1 + int(h.mtuRounds/2)) % h.port.sources)
	}
	if reply.Reached < wire.MinDatagram {
		h.mtuRounds++
	}
	h.answerFrom(source, &reply)
}

func (h *Hop) learnMTU(now packet.Time, reply *wire.MTUProbe) {
	i := int(reply.Rail)
	r := &h.out.rails[i]
	if r.mtu.Answered(now, reply.Round, int(reply.Reached)) {
		h.out.giveUpRail(i)
		h.out.timer.reset(now)
	}
	if int(reply.Reached) < wire.MinDatagram { // the end of a round
		h.probeMTU(now, newQPID(i, r.current))
	}
}

// Narrowed reports a rail that has stopped carrying the hop's datagrams: what it carries now, and what it did.
func (h *Hop) Narrowed() (limit, before int, ok bool) {
	for i := range h.out.rails {
		if mtu := &h.out.rails[i].mtu; mtu.Fell() > 0 {
			return mtu.Limit(), mtu.Fell(), true
		}
	}
	return 0, 0, false
}
