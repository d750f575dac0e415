package steer

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/peer"
	"github.com/braid-collectives/braid/wire"
)

// crawlRest is how long a switch is left alone after it crawled, unless a tunnel is had. It answers all the while,
// and each try costs seconds.
const crawlRest = 30 * time.Second

// Tunnels can carry a switch's datagrams in place of UDP.
type Tunnels interface {
	// Seek is called again and again while one is wanted.
	Seek(now packet.Time, addr netip.AddrPort)
	Carries(netip.AddrPort) bool
}

// A sessionCrawl watches a session both ways, since a switch has no other path to seek.
type sessionCrawl struct {
	session *hop.Hop
	out, in peer.Crawl
	next    wire.Seq
	intake  hop.Reading // what the switch's end would read, as far as this one can tell
	at      packet.Time
}

// WatchCrawl gives the switch up if next to no data gets through. Answers to probes lag by so much.
func (u *Uplink) WatchCrawl(now packet.Time, lag time.Duration) News {
	if u.Hop == nil {
		u.crawl = sessionCrawl{}
		u.seekTunnel(now)
		return 0
	}
	if u.crawl.observe(now, u.Hop, lag) < peer.CrawlLimit {
		return 0
	}
	return u.crawled(now)
}

func (u *Uplink) crawled(now packet.Time) News {
	news := u.fail(now, "next to no data gets through")
	u.dialer.Rest(now + crawlRest)
	if t := u.set.cfg.Tunnels; t != nil && !t.Carries(u.Addr) {
		u.seekUntil = now + crawlRest
	}
	return news
}

// seekTunnel ends the rest once there is another way to the switch.
func (u *Uplink) seekTunnel(now packet.Time) {
	if now >= u.seekUntil {
		return
	}
	t := u.set.cfg.Tunnels
	t.Seek(now, u.Addr)
	if t.Carries(u.Addr) {
		u.seekUntil = 0
		u.dialer.Hurry(now)
	}
}

// observe returns for how long a session has crawled either way.
func (c *sessionCrawl) observe(now packet.Time, session *hop.Hop, lag time.Duration) time.Duration {
	next, gap := session.Intake()
	if session != c.session {
		*c = sessionCrawl{session: session, next: next, at: now}
		c.out.Restart(now, session.Reading(now))
		c.in.Restart(now, c.intake)
	}
	c.intake.Delivered += uint64(next.Since(c.next))
	if gap {
		c.intake.Busy += now - c.at
		c.intake.Resent = c.intake.Delivered
	}
	c.next, c.at = next, now
	return max(c.out.Observe(now, session.Reading(now), lag), c.in.Observe(now, c.intake, lag))
}
