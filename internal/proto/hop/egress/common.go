package egress

import (
	"math/bits"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

// Common is what the Ports of a switch's shards keep together under a policy: the pace of each egress, and whose turn it is
// there. The Ports may run at once, and must read one clock. The zero value is ready.
type Common struct {
	mu    sync.Mutex
	links map[netip.Addr]*commonLink
}

// hold returns the link to a machine, which lasts until it has been released as often.
func (c *Common) hold(addr netip.Addr) *commonLink {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links == nil {
		c.links = map[netip.Addr]*commonLink{}
	}
	if c.links[addr] == nil {
		c.links[addr] = new(commonLink)
	}
	c.links[addr].holders++
	return c.links[addr]
}

func (c *Common) release(addr netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.links[addr].holders--
	if c.links[addr].holders == 0 {
		delete(c.links, addr)
	}
}

// A commonLink is the link to one machine, as all shards see it.
//
// No shard can wake another, so turns are not handed round. Whichever shard wants to send runs the arbiter over the lanes
// that all have claimed, and each turn becomes credit for a shard that claims the lane. It stops when it has credit itself, or
// when the next turn is for a shard that has not spent what it has. So the lanes get the tables' shares, give or take that much.
type commonLink struct {
	holders      int          // guarded by the Common
	paidUntil    atomic.Int64 // when the link will have carried what was sent
	guardedUntil atomic.Int64 // when the high lanes count as no longer in use

	mu      sync.Mutex
	arbiter qos.Arbiter
	claims  []claim          // by shard
	served  [qos.Lanes]uint8 // the shard that had each lane's latest turn
}

// A claim is a shard's wish to send. It lapses unless it is renewed, so a shard that does not run holds up no other for long.
type claim struct {
	lanes, urgent uint16 // masks; urgent are those whose credit is from the high table
	until         packet.Time
	datagram      int
	credit        [qos.Lanes]int32 // bytes; what the last packet went beyond it is owed
}

// A request is what a shard puts to a commonLink.
type request struct {
	shard    uint8
	tables   *qos.Tables
	claimed  uint16 // the lanes that it has data in, and wants turns kept for
	ready    uint16 // those that it could send in now
	until    packet.Time
	datagram int
	quantum  int // the longest turn, in bytes
	// paced says that shards take turns within a lane too. Otherwise their congestion windows share it out.
	paced bool
}

// An award lets a shard send so many bytes in a lane: a packet that starts within them may go whole. With none, it is to wait.
type award struct {
	lane, bytes int
	urgent      bool
}

// pay takes up the link for a time.
func (l *commonLink) pay(now packet.Time, d time.Duration) {
	for {
		old := l.paidUntil.Load()
		if l.paidUntil.CompareAndSwap(old, int64(max(packet.Time(old), now-paceSlack)+d)) {
			return
		}
	}
}

// ask renews a shard's claim. It reports false if no other shard competes, and the shard's own arbiter is to decide.
func (l *commonLink) ask(now packet.Time, r *request) (a award, contested bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if missing := int(r.shard) + 1 - len(l.claims); missing > 0 {
		l.claims = append(l.claims, make([]claim, missing)...)
	}
	own := &l.claims[r.shard]
	own.renew(r.claimed, r.until)
	own.datagram = r.datagram
	var others uint16
	for i := range l.claims {
		if c := &l.claims[i]; c != own && c.lanes != 0 {
			if now >= c.until {
				c.renew(0, 0)
			}
			others |= c.lanes
		}
	}
	all := others | own.lanes
	if others == 0 || r.ready == 0 || !r.paced && bits.OnesCount16(all) == 1 {
		return award{}, false
	}
	return l.grant(r, all)
}

// renew takes back the credit of the lanes that are no longer claimed.
func (c *claim) renew(lanes uint16, until packet.Time) {
	for gone := c.lanes &^ lanes; gone != 0; gone &= gone - 1 {
		lane := bits.TrailingZeros16(gone)
		c.credit[lane] = min(0, c.credit[lane])
	}
	c.lanes, c.until = lanes, until
}

func (l *commonLink) grant(r *request, all uint16) (a award, contested bool) {
	own := &l.claims[r.shard]
	for {
		lane, bytes, ok := l.arbiter.Next(r.tables, all)
		if !ok {
			return award{}, false
		}
		shard := l.nextClaimant(lane)
		c, urgent := &l.claims[shard], l.arbiter.Urgent()
		a = own.best(r.ready)
		overtakes := urgent && !a.urgent && c == own && r.ready&(1<<lane) != 0
		if a.bytes > 0 && !overtakes || int(c.credit[lane]) >= 2*r.quantum {
			return a, true
		}
		bytes = (min(bytes, r.quantum) + c.datagram - 1) / c.datagram * c.datagram
		l.arbiter.Charge(bytes)
		l.served[lane] = shard
		c.credit[lane] += int32(bytes)
		c.urgent &^= 1 << lane
		if urgent {
			c.urgent |= 1 << lane
		}
	}
}

// nextClaimant returns the shard whose turn it is in a lane that is claimed.
func (l *commonLink) nextClaimant(lane int) uint8 {
	for shard := l.served[lane]; ; {
		shard = (shard + 1) % wire.MaxShards
		if int(shard) < len(l.claims) && l.claims[shard].lanes&(1<<lane) != 0 {
			return shard
		}
	}
}

// best chooses among the lanes that are ready and have credit: an urgent one, or else the one with the most.
func (c *claim) best(ready uint16) (a award) {
	for ; ready != 0; ready &= ready - 1 {
		lane := bits.TrailingZeros16(ready)
		b := award{lane, int(c.credit[lane]), c.urgent&(1<<lane) != 0}
		if b.bytes > 0 && (b.urgent && !a.urgent || b.urgent == a.urgent && b.bytes > a.bytes) {
			a = b
		}
	}
	return a
}

// spend counts what a shard has sent on an award.
func (l *commonLink) spend(shard uint8, lane, bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.claims[shard].credit[lane] -= int32(bytes)
}
