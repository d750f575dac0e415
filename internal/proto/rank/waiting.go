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

// waiting times a Node's Waits. The zero value begins at the first Expire.
type waiting struct {
	dueAt       packet.Time
	begun, told bool
}

func (n *Node) tellWait(now packet.Time) {
	w := &n.waiting
	gathered := n.group != nil && n.group.setup.terms.Datagram > 0
	switch {
	case w.dueAt == packet.Never:
	case gathered && w.told:
		w.dueAt = packet.Never
		n.askSwitches(&wire.Wait{Over: true})
	case gathered || n.Joined == nil || n.Replacement:
		w.dueAt = packet.Never
	case !w.begun:
		w.begun, w.dueAt = true, now+firstWait
	case now >= w.dueAt:
		w.told, w.dueAt = true, now+waitEvery
		missing, words := n.Progress(now)
		n.askSwitches(&wire.Wait{Missing: missing, Words: words})
	}
}

func (n *Node) askSwitches(w *wire.Wait) {
	w.Job, w.Node, w.Size, w.Rank = n.Job, n.Card.Name, n.Size, n.Rank
	for _, addr := range n.switches.Addresses() {
		n.agent.Client.Ask(addr, w)
	}
}

// onlySwitch reports whether an address has no say in the Join. Its refusal of a Wait must not end that.
func (n *Node) onlySwitch(addr netip.AddrPort) bool {
	return n.switches.Has(addr) && !slices.Contains(n.agent.Directories, addr)
}
