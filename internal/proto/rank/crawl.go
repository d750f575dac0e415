package rank

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// crawlFor is how long a hop may crawl before another way is sought. After half of that its peer is probed, so
	// that one which is frozen is a suspect by then.
	crawlFor = 2 * time.Second
	// A hop that delivers a packet in each crawlPace, or in every four round trips of a probe, does not crawl.
	crawlPace = 5 * time.Millisecond
	// crawlRest is how long a switch is left alone after that. It answers all the while, and each try costs crawlFor.
	crawlRest = 30 * time.Second
)

// A crawl times a hop whose neighbour answers, and which yet gets next to no data through: it stays busy, delivers
// little, and sends much of that again. A policer on UDP does that, as does a device that drops segmented sends, or a
// firewall that lets only some ports or sizes pass. A link that is merely slow loses little.
type crawl struct {
	first, last hop.Reading
	since, at   packet.Time // of those
}

// observe returns for how long the hop has crawled.
func (c *crawl) observe(now packet.Time, r hop.Reading, pace time.Duration) time.Duration {
	lasted, delivered, resent := now-c.since, r.Delivered-c.first.Delivered, r.Resent-c.first.Resent
	idle := 2*(r.Busy-c.last.Busy) < now-c.at
	lossless := lasted >= crawlFor/2 && 4*resent < delivered
	unwatched := now-c.at > crawlFor/2 // this process was frozen or starved
	if idle || unwatched || lossless || delivered > uint64(max(lasted, crawlFor)/pace) {
		c.restart(now, r)
	}
	c.last, c.at = r, now
	return now - c.since
}

func (c *crawl) restart(now packet.Time, r hop.Reading) { *c = crawl{r, r, now, now} }

// A switchCrawl watches a session both ways, since a switch has no other way to seek.
type switchCrawl struct {
	session *hop.Hop
	out, in crawl
	next    wire.Seq
	intake  hop.Reading // what the switch's end would read, as far as this one can tell
}

// observe returns for how long a session, which may be nil, has crawled either way.
func (c *switchCrawl) observe(now packet.Time, session *hop.Hop, pace time.Duration) time.Duration {
	if session == nil {
		*c = switchCrawl{}
		return 0
	}
	next, gap := session.Intake()
	if session != c.session {
		*c = switchCrawl{session: session, next: next}
		c.out.restart(now, session.Reading(now))
		c.in.restart(now, c.intake)
	}
	c.intake.Delivered += uint64(next.Since(c.next))
	c.next = next
	if gap {
		c.intake.Busy += now - c.in.at
		c.intake.Resent = c.intake.Delivered
	}
	return max(c.out.observe(now, session.Reading(now), pace), c.in.observe(now, c.intake, pace))
}

// watchCrawls seeks another way for data that hardly moves: TCP to a rank, and the direct path round a switch.
func (g *Group) watchCrawls(now packet.Time) {
	if g.node.Crawls == nil {
		return
	}
	pace := max(crawlPace, 4*g.lag)
	for r := range g.others.All() {
		p := &g.peers[r]
		if g.detector.Suspect(r) {
			p.crawl.restart(now, p.hop.Reading(now))
		}
		lasted := p.crawl.observe(now, p.hop.Reading(now), pace)
		if lasted >= crawlFor/2 {
			g.detector.Asked(now, r)
		}
		if lasted >= crawlFor {
			for _, addr := range p.provedRails() {
				g.node.Crawls(now, addr)
			}
		}
	}
	for _, u := range g.uplinks {
		if u.crawl.observe(now, u.hop, pace) >= crawlFor {
			u.fail(now, "next to no data gets through")
			u.askAt = now + crawlRest
		}
	}
}
