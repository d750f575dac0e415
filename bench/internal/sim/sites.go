package sim

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Sites spreads a job over places that are far apart.
type Sites struct {
	Distance time.Duration // one way, between any two
	// The site of each process and each switch. Processes that share a host share a site.
	Processes, Switches []int
}

// addSites has most ranks of a Fabric at the site of their leaf. Faults come later, since all that precedes them does.
func (s *Scenario) addSites(r *rand.Rand) {
	if r.IntN(6) > 0 || s.Ranks < 3 {
		return
	}
	count := pick(r, 2, 2, 3)
	sites := &Sites{Distance: pick(r, 15*time.Millisecond, 25*time.Millisecond)}
	for i := range s.Switches {
		sites.Switches = append(sites.Switches, i%count)
	}
	for i, place := range s.Places {
		site := r.IntN(count)
		switch {
		case place.Host != 0:
			site = int(place.Host) % count
		case s.Fabric != nil && r.IntN(8) > 0:
			site = sites.Switches[i%s.Fabric.Leaves]
		}
		sites.Processes = append(sites.Processes, site)
	}
	for i := range s.Faults {
		s.Faults[i].Delay += pick(r, 0, time.Duration(r.Int64N(int64(8*sites.Distance))))
	}
	s.Sites = sites
}

// locate puts the hosts of the switches and the first processes at their sites. A rendezvous is at the first.
func (r *run) locate() {
	if r.Sites == nil {
		return
	}
	r.net.distance, r.net.sites = r.Sites.Distance, map[*host]int{}
	for i, h := range r.switches {
		r.net.sites[h.host] = r.Sites.Switches[i]
	}
	for i, p := range r.processes {
		r.net.sites[p.host] = r.Sites.Processes[i]
	}
}

// What a rank's Sites can be, if it has any. A late answer may mislead it, at the cost of speed alone.
const (
	sitesFound    = "sites found"
	sitesMistaken = "sites mistaken"
)

// checkSites holds every rank of an epoch to the same Sites: otherwise their delegates would differ.
// It is called as the epoch's first operation succeeds, since Shrink returns before the setup has ended.
func (p *process) checkSites(e *epoch) {
	sites, self := p.group.Sites(), p.group.Rank()
	if len(e.calls) == 0 {
		e.sites = sites
	}
	if !slices.Equal(e.sites, sites) {
		p.violate("%s has the sites %v, and another rank %v", p.name, sites, e.sites)
	}
	if sites == nil {
		return
	}
	outcome := sitesFound
	for r, q := range e.members {
		if q != nil && (sites[r] == sites[self]) != (p.net.sites[q.host] == p.net.sites[p.host]) {
			outcome = sitesMistaken
		}
	}
	p.net.counts[outcome]++
	if sites[self].LacksSwitch {
		p.net.counts["site without a switch of its own"]++
	}
}
