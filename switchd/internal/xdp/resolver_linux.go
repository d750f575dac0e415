package xdp

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// refreshEvery bounds how long frames follow a route, link address or own address that has changed.
	refreshEvery = time.Second
	updateBatch  = 256 // routes, in one hold of the loop's lock
)

// follow keeps the table and the addresses like the kernel's until Close, so that the loop never waits for netlink.
func (c *carrier) follow(do func(func(packet.Time))) {
	tick := time.NewTicker(refreshEvery)
	defer tick.Stop()
	for {
		var flows []flow
		select {
		case <-c.closing:
			return
		case f := <-c.table.asked:
			flows = append(flows, f)
		case <-tick.C:
			if err := c.own.refresh(); err != nil {
				c.log.Warn("xdp: keeping the addresses that were in use", "error", err)
			}
			do(func(packet.Time) { flows = c.table.sweep() })
		}
		for batch := range slices.Chunk(flows, updateBatch) {
			routes := c.resolve(batch)
			do(func(packet.Time) {
				for i, f := range batch {
					c.table.set(f, routes[i])
				}
			})
		}
	}
}

func (c *carrier) resolve(flows []flow) []route {
	routes := make([]route, len(flows))
	links := c.runningLinks()
	for i, f := range flows {
		found, ok := c.kernel.Route(f.from, f.to, 0)
		r, ours := links[found.Device]
		if !ok || !ours || !c.own.current[found.Source] || found.Source.Is4() != f.to.Addr().Is4() {
			continue
		}
		r.source = found.Source
		if r.to, r.stale, ok = c.kernel.Neighbour(found); ok {
			routes[i] = r
		}
	}
	return routes
}

// runningLinks returns what the routes through each device have in common, by its index.
func (c *carrier) runningLinks() map[int]route {
	links := map[int]route{}
	for _, d := range c.devices {
		if addr, mtu, ok := c.kernel.Link(d.Index); ok {
			links[d.Index] = route{socket: d.sockets[0], from: addr, mtu: min(mtu, maxMTU)}
		}
	}
	return links
}
