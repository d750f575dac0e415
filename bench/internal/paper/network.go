package paper

import (
	"math/rand/v2"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Fabric is a two-tier network without oversubscription, and the habits of its cross traffic.
type Fabric struct {
	Radix   int // the number of leaves, of spines, and of hosts on a leaf
	Buffer  int // bytes that a link holds
	Message int // bytes that a host of the cross traffic sends to one peer
}

// Hosts is the number of hosts.
func (f Fabric) Hosts() int { return f.Radix * f.Radix }

// A node is a host or a switch. Hosts come first, leaf by leaf; then leaves; then spines.
type node uint16

type network struct {
	Fabric
	clock
	firstLeaf, firstSpine node
	leafOf                []node   // by node: the leaf through which a spine reaches it
	links                 [][]link // by the node at their start; a leaf's go to the spines, and then to its hosts
	noise                 *rand.Rand
	spray                 bool        // all frames but the cross traffic's take the emptiest link to a spine
	deliver               func(frame) // is given all frames but the cross traffic's
}

func newNetwork(f Fabric, noise *rand.Rand) *network {
	hosts := node(f.Hosts())
	n := &network{Fabric: f, firstLeaf: hosts, firstSpine: hosts + node(f.Radix), noise: noise}
	n.links = make([][]link, f.Hosts()+2*f.Radix)
	connect := func(a, b node) {
		n.links[a], n.links[b] = append(n.links[a], link{end: b}), append(n.links[b], link{end: a})
	}
	for i := range hosts {
		connect(n.firstLeaf+i/node(f.Radix), n.firstSpine+i%node(f.Radix))
	}
	for host := range hosts {
		n.leafOf = append(n.leafOf, n.firstLeaf+host/node(f.Radix))
		connect(host, n.leafOf[host])
	}
	for i := range node(2 * f.Radix) {
		n.leafOf = append(n.leafOf, n.firstLeaf+i%node(f.Radix))
	}
	return n
}

// route returns the link by which a frame leaves a node. Between leaves the destination picks the spine, which
// gives each host on a leaf a spine of its own.
func (n *network) route(at node, e envelope) *link {
	links := n.links[at]
	switch {
	case at < n.firstLeaf:
		return &links[0]
	case at >= n.firstSpine:
		return &links[n.leafOf[e.to]-n.firstLeaf]
	case e.to >= n.firstSpine:
		return &links[e.to-n.firstSpine]
	}
	port := int(uint32(e.to) % uint32(n.Radix))
	switch {
	case n.leafOf[e.to] == at:
		return &links[n.Radix+port]
	case n.spray && e.job != crossJob:
		return emptiest(links[:n.Radix], port)
	}
	return &links[port]
}

// emptiest prefers the usual link, and then those after it.
func emptiest(links []link, usual int) *link {
	best := &links[usual]
	for i := range links {
		if l := &links[(usual+i)%len(links)]; l.bytes < best.bytes {
			best = l
		}
	}
	return best
}

// run plays events until done holds, and reports false if the given time passed first.
func (n *network) run(atMost packet.Time, done func() bool) bool {
	for limit := n.now + atMost; ; n.tick(limit) {
		n.playDue()
		if done() {
			return true
		}
		if n.now >= limit {
			return false
		}
	}
}

func (n *network) wait(d packet.Time) { n.run(d, func() bool { return false }) }

func (n *network) playDue() {
	for {
		if l := n.awake(); l != nil {
			n.arrive(l)
		} else if do := n.due(); do != nil {
			do()
		} else {
			return
		}
	}
}
