package collective

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// finish makes a datagram's result, and sends it to all. In a ReduceScatter the values stay
// here, and one empty result tells the others when the whole stripe is done.
func (l *leader) finish(f *inFlight, datagram int) {
	op, r := f.op, f.reduction
	first := r.first + wire.Block(datagram*r.per)
	own := r.part(op.source(r.leader), first, r.per)
	if r.sig.Collective == wire.ReduceScatter {
		if r.coded() {
			l.coder.keep(op, r, first)
		} else {
			l.reduce(r, datagram, r.part(op.Dst, first, r.per), own)
		}
		if f.missing != 0 {
			return
		}
		datagram, own = 0, nil
	}
	label := r.label(wire.KindResult, &r.stripe, datagram, &r.audience)
	via := f.via
	if via != nil && !via.Serves(r.leader) {
		via = nil
	}
	label.Advice, label.Proposal, label.Scale = f.advice.Shares, f.advice.Proposal, f.scale
	label.Direct, label.Streamed = via == nil, op.way.Streamed
	var result *packet.Fragment
	switch {
	case !r.sig.Reduces():
		result = l.Pool.Copy(&label, own)
	case r.coded() && len(own) > 0:
		result = l.Pool.Get(&label, r.payloadLen(first))
		l.coder.result(op, r, first, result.Payload)
	case r.per == 1 && len(own) > 0 && r.sums[datagram] != nil: // the sum is as long as its result, and becomes it
		result = r.sums[datagram].Hold()
		result.Label = label
		l.reduce(r, datagram, result.Payload, own)
	default:
		result = l.Pool.Get(&label, len(own))
		l.reduce(r, datagram, result.Payload, own)
	}
	if r.coded() {
		l.coder.store(op, r.leader, first, result.Payload)
	} else if r.sig.Collective != wire.Broadcast {
		op.store(r.leader, first, result.Payload)
	}
	result.HopLimit = hopLimit
	r.results[datagram] = result
	l.publish(f, datagram, via)
}

// reduce adds this rank's own values to a datagram's sums last, and rounds once into dst, which may be own.
func (l *leader) reduce(r *reduction, datagram int, dst, own []byte) {
	for block := datagram * r.per; len(own) > 0; block++ {
		n := min(len(own), r.width*r.sig.Type.Size())
		if !r.ledger.has(block, r.leader) {
			l.fold(r, block, own[:n], false, l.Size == 1)
		}
		l.Kernels.Of(r.sig).Finish(dst[:n], r.sums[block].Payload, l.Size)
		r.dropSum(r.first + wire.Block(block))
		dst, own = dst[n:], own[n:]
	}
}

// publish sends a result through a switch to the hosts that the switch serves, and straight to the rest.
func (l *leader) publish(f *inFlight, datagram int, via *steer.Uplink) {
	result := f.reduction.results[datagram]
	send := func(r wire.Rank) { l.Peers.At(r).Hop.Send(result) }
	if via == nil {
		f.reduction.direct |= 1 << datagram
	} else {
		via.Hop.Send(result)
	}
	if f.op.setsUp() {
		for r := range l.Others.All() {
			send(r)
		}
		return
	}
	f.delegates.Children(f.leader, via == nil, send)
	if via != nil && !via.ServesAll() {
		f.delegates.EachHost(func(r wire.Rank) {
			if !via.Serves(r) {
				send(r)
			}
		})
	}
}
