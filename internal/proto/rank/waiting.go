package rank

import (
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A rank tells its switches whom it is waiting for once it has been in Join for firstWait, and then each waitEvery.
const (
	firstWait = time.Second
	waitEvery = 500 * time.Millisecond
)

// A waitTimer says when a Node sends a wire.Wait. The zero value begins at its first expire.
type waitTimer struct {
	dueAt       packet.Time
	begun, told bool
}

// expire reports whether a Wait is due. Gathered says that all ranks have come: the switches are then told once that the
// wait is over, if they had been told of it. A Node that is not joining as one of the job's first ranks tells nothing.
func (w *waitTimer) expire(now packet.Time, joining, gathered bool) (due bool) {
	switch {
	case w.dueAt == packet.Never:
	case gathered || !joining:
		w.dueAt = packet.Never
		return gathered && w.told
	case !w.begun:
		w.begun, w.dueAt = true, now+firstWait
	case now >= w.dueAt:
		w.told, w.dueAt = true, now+waitEvery
		return true
	}
	return false
}

func (n *Node) tellWait(now packet.Time) {
	gathered := n.group != nil && n.group.setup.terms.Datagram > 0
	if !n.waits.expire(now, n.Joined != nil && !n.Replacement, gathered) {
		return
	}
	w := &wire.Wait{Job: n.Job, Node: n.Card.Name, Size: n.Size, Rank: n.Rank, Over: gathered}
	if !gathered {
		w.Missing, w.Words = n.Progress(now)
	}
	for _, addr := range n.switches.Addresses() {
		n.agent.Client.Ask(addr, w)
	}
}

// onlySwitch reports whether an address has no say in the Join. Its refusal of a Wait must not end that.
func (n *Node) onlySwitch(addr netip.AddrPort) bool {
	return n.switches.Has(addr) && !slices.Contains(n.agent.Directories, addr)
}
