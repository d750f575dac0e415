package peer

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// CrawlLimit is how long a hop may crawl before another path is sought. After half of that its peer is probed, so
	// that one which is frozen is a suspect by then.
	CrawlLimit = 2 * time.Second
	// A hop that delivers a packet in each crawlPace, or in every four round trips of a probe, does not crawl.
	crawlPace = 5 * time.Millisecond
)

// A Crawl times a hop whose neighbour answers, and which yet gets next to no data through: it stays busy, delivers
// little, and sends much of that again. A policer on UDP does that, as does a device that drops segmented sends, or a
// firewall that lets only some ports or sizes pass. A link that is merely slow loses little.
type Crawl struct {
	first, last hop.Reading
	since, at   packet.Time // of those
}

// Observe returns for how long the hop has crawled, where answers to probes lag by so much.
func (c *Crawl) Observe(now packet.Time, r hop.Reading, lag time.Duration) time.Duration {
	lasted, delivered, resent := now-c.since, r.Delivered-c.first.Delivered, r.Resent-c.first.Resent
	idle := 2*(r.Busy-c.last.Busy) < now-c.at
	lossless := lasted >= CrawlLimit/2 && 4*resent < delivered
	unwatched := now-c.at > CrawlLimit/2 // this process was frozen or starved
	if idle || unwatched || lossless || delivered > uint64(max(lasted, CrawlLimit)/max(crawlPace, 4*lag)) {
		c.Restart(now, r)
	}
	c.last, c.at = r, now
	return now - c.since
}

// Restart forgets all before the given reading.
func (c *Crawl) Restart(now packet.Time, r hop.Reading) { *c = Crawl{r, r, now, now} }

// Crawling lists the addresses of the peers whose hop has crawled for too long. It is called at the Detector's pace.
// One that goes on crawling, as it does where no TCP gets in either, is tried at its mailbox.
func (s *Set) Crawling(now packet.Time) (addrs []netip.AddrPort) {
	s.tendDetours(now)
	detector := s.cfg.View.Detector
	for r := range s.cfg.View.Others.All() {
		p := s.At(r)
		p.testPorts(now)
		if detector.Suspect(r) || p.detour.taken {
			p.crawl.Restart(now, p.Hop.Reading(now))
		}
		lasted := p.crawl.Observe(now, p.Hop.Reading(now), s.lag)
		if lasted >= CrawlLimit/2 {
			detector.Asked(now, r)
		}
		if lasted >= CrawlLimit {
			addrs = append(addrs, p.Rails()...)
		}
		if !p.detour.taken {
			p.detour.crawled = lasted >= 2*CrawlLimit
		}
	}
	return addrs
}
