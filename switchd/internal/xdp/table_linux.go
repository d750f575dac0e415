package xdp

import "net/netip"

const (
	maxFlows = 16384
	// maxIdle is the number of sweeps that a flow outlives its last data.
	maxIdle = 10
)

// A flow is what the kernel chooses a route by. Its source address is invalid if the kernel is to choose that too.
type flow struct{ from, to netip.AddrPort }

// A route is how a flow's frames leave. The zero value leaves the flow to the UDP socket.
type route struct {
	socket   *socket
	source   netip.Addr
	from, to linkAddr
	mtu      int
	stale    bool // the kernel is to send the next run, and so to check on the neighbour
}

type entry struct {
	route
	idle int
}

// A table has the routes of the flows that carry data. A switch sends data only to those that it has
// admitted, so its answers to strangers take no room here. It is used under the loop's lock.
type table struct {
	entries map[flow]*entry
	asked   chan flow // new flows, for the resolver; one that does not fit waits for the next sweep
}

func newTable() table { return table{entries: map[flow]*entry{}, asked: make(chan flow, 1024)} }

// find returns the route for a flow's next run, or nil.
func (t *table) find(f flow, data bool) *route {
	e := t.entries[f]
	if e == nil {
		if data {
			t.add(f)
		}
		return nil
	}
	if data {
		e.idle = 0
	}
	if e.socket == nil || e.stale {
		e.stale = false
		return nil
	}
	return &e.route
}

func (t *table) add(f flow) {
	if len(t.entries) == maxFlows {
		return
	}
	t.entries[f] = new(entry)
	select {
	case t.asked <- f:
	default:
	}
}

// sweep forgets the idle flows, and returns the others.
func (t *table) sweep() (live []flow) {
	for f, e := range t.entries {
		e.idle++
		if e.idle > maxIdle {
			delete(t.entries, f)
		} else {
			live = append(live, f)
		}
	}
	return live
}

func (t *table) set(f flow, r route) {
	if e := t.entries[f]; e != nil {
		e.route = r
	}
}
