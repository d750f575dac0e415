package sim

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"
)

// armFaults sets off the faults whose moment has come.
func (r *run) armFaults() {
	r.waiting = slices.DeleteFunc(r.waiting, func(f Fault) bool {
		due := f.InShrink && r.shrinking || !f.InShrink && r.completed >= f.After
		if due {
			r.net.after(f.Delay, func() { r.inject(f) })
		}
		return due
	})
}

func (r *run) inject(f Fault) {
	if r.running == 0 {
		return
	}
	r.log.Info("fault", "kind", f.Kind, "ranks", f.Ranks, "for", f.For)
	r.net.counts[string(f.Kind)]++
	if f.WholeHost {
		r.net.counts["whole host: "+string(f.Kind)]++
	}
	if f.InShrink {
		r.net.counts["second fault during Shrink"]++
	}
	var hit []*host
	for _, rank := range f.Ranks {
		hit = append(hit, r.ranks[rank].host)
	}
	switch {
	case slices.Contains(linkKinds, f.Kind):
		link := r.Fabric.Links[f.Switch]
		r.harmLink(f, r.switches[link[0]].host, r.switches[link[1]].host)
	case slices.Contains(pathKinds, f.Kind):
		r.harmPaths(f, hit)
	case slices.Contains(mtuKinds, f.Kind):
		r.lowerMTU(f, hit)
	case slices.Contains(switchKinds, f.Kind):
		r.harmSwitch(f, r.switches[f.Switch], hit)
	default:
		r.blame(f)
		r.harmRanks(f, hit)
	}
}

// blame tells the checks which ranks an error may now name.
func (r *run) blame(f Fault) {
	r.harmed = append(r.harmed, f)
	for _, rank := range f.Ranks {
		r.ranks[rank].guilty = true
	}
	if partition := f.Kind == RankDeaf || f.Kind == RankMute || f.Kind == RankCut; partition && 2*len(f.Ranks) >= r.Ranks {
		for _, p := range r.processes {
			p.guilty = true // it is as fair to say that the others are cut off
		}
	}
}

func (r *run) harmSwitch(f Fault, h *switchHost, ranks []*host) {
	self := []*host{h.host}
	switch f.Kind {
	case SwitchCrash:
		r.killSwitch(h)
	case SwitchReboot:
		r.killSwitch(h)
		r.net.after(f.For, func() { r.bootSwitch(h) })
	case SwitchDrain:
		r.net.step(h.host, func() { h.relay.Drain(r.net.now) })
		r.net.after(f.For, func() { r.bootSwitch(h) })
	case SwitchFreeze:
		r.freeze(h.host, f.For)
	default:
		r.cut(ranks, self, f.Kind != SwitchMute, f.Kind != SwitchDeaf, f.For)
	}
}

func (r *run) harmLink(f Fault, a, b *host) {
	if f.Kind != LinkSlow {
		r.cut([]*host{a}, []*host{b}, f.Kind == LinkCut, true, f.For)
		return
	}
	slow := func(change int) {
		r.net.slow[[2]*host{a, b}] += change
		r.net.slow[[2]*host{b, a}] += change
	}
	slow(1)
	r.net.after(f.For, func() { slow(-1) })
}

func (r *run) harmPaths(f Fault, hit []*host) {
	h := &hole{open: true, swallows: func(w flow) bool {
		if !slices.Contains(hit, w.from) && !slices.Contains(hit, w.to) {
			return false
		}
		if f.Kind == RailCut {
			return w.rail == f.Rail
		}
		return w.uplink(r.Seed, hashedLinks) == 0
	}}
	r.net.holes = append(r.net.holes, h)
	r.net.after(f.For, func() { h.open = false })
}

// hashedLinks is how many links the routers choose among, of which a FlowsCut takes one.
const hashedLinks = 4

// uplink is which of n links a router hashes the flow onto.
func (f flow) uplink(seed uint64, n int) int {
	from, to := f.from.addr.Addr().As4(), f.to.rail(f.rail).Addr().As4()
	sum := sha256.Sum256(binary.LittleEndian.AppendUint64(slices.Concat(from[:], to[:], []byte{f.source}), seed))
	return int(sum[0]) % n
}

func (r *run) harmRanks(f Fault, hit []*host) {
	p := r.ranks[f.Ranks[0]]
	switch f.Kind {
	case RankCrash:
		for _, rank := range f.Ranks {
			r.ranks[rank].crash()
		}
	case RankReboot:
		p.crash()
		r.launch(p.host, f.Ranks[0], intruder)
	case JobReboot:
		r.rebootJob()
	case RankFreeze:
		for _, h := range hit {
			r.freeze(h, f.For)
		}
	case PairCut:
		r.cut(hit[:1], hit[1:], true, true, f.For)
	case RankDeaf, RankMute, RankCut:
		r.cut(r.hostsBut(hit), hit, f.Kind != RankMute, f.Kind != RankDeaf, f.For)
	case RankBusy:
		p.busyUntil = r.net.now + f.For
	case RankAbort:
		p.soon(0, p.abort)
	case RankClose:
		p.soon(0, p.close)
	case Mismatch:
		p.blunder = true
	}
}

func (r *run) rebootJob() {
	for _, p := range r.processes {
		p.crash()
	}
	r.harmed, r.ending = nil, false
	for rank, old := range r.ranks {
		r.ranks[rank] = r.launch(old.host, rank, regular)
	}
}

func (r *run) freeze(h *host, d time.Duration) {
	h.frozen = h.machine != nil
	r.net.after(d, func() { r.net.thaw(h) })
}

// cut parts two sets of hosts for a while, in one direction or both.
func (r *run) cut(a, b []*host, forth, back bool, d time.Duration) {
	apply := func(change int) {
		if forth {
			r.net.partition(a, b, change)
		}
		if back {
			r.net.partition(b, a, change)
		}
	}
	apply(1)
	r.net.after(d, func() { apply(-1) })
}

func (r *run) hostsBut(some []*host) (rest []*host) {
	for _, h := range r.net.hosts {
		if !slices.Contains(some, h) {
			rest = append(rest, h)
		}
	}
	return rest
}
