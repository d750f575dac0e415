package hop

// Queues reports whether more than so many packets for each rail are waiting, here or in the network, beyond those that
// keep the path busy. If so they are enough to be acknowledged without delay. A long path is paced, and keeps no queue to speak of.
func (h *Hop) Queues(packets int) bool {
	h.initRails()
	o := &h.out
	excess := h.backlog.len + o.lost + o.inFlight
	for i := range o.rails {
		r := &o.rails[i]
		if r.window.Long() {
			return false
		}
		excess -= max(packets, ackEvery) + r.pipe.Size(r.window.Floor()+o.reverse.Queued(), maxSpan)
	}
	return excess > 0
}
