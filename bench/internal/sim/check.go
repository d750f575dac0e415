package sim

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// checker holds what the checks compare with.
type checker struct {
	violation error
	epochs    map[wire.Epoch]*epoch
	harmed    []Fault // that have hit ranks
	ending    bool    // some rank has left for good, so the others may lack a majority through no fault
}

// epoch is what the ranks of one epoch have shown.
type epoch struct {
	sites     steer.Sites
	first     bool
	members   []*process
	completed []int // operations, by rank
	results   map[int][]byte
	calls     map[int]wire.Signature // of the operations that some rank has completed
	owed      map[int]*owed
	successor *rank.Group
}

func newChecker() checker { return checker{epochs: map[wire.Epoch]*epoch{}} }

func (r *run) violate(format string, args ...any) {
	if r.violation == nil {
		r.violation = fmt.Errorf("at %v: %s", r.net.now, fmt.Sprintf(format, args...))
	}
}

func (p *process) checkEntry(g *rank.Group) {
	e := p.epochs[g.Epoch()]
	if e == nil {
		e = &epoch{
			first: g.Origin.Ranks == nil && !p.node.Replacement, members: make([]*process, g.Size()), completed: make([]int, g.Size()),
			results: map[int][]byte{}, calls: map[int]wire.Signature{}, owed: map[int]*owed{},
		}
		p.epochs[g.Epoch()] = e
	}
	if len(e.members) != g.Size() || e.members[g.Rank()] != nil {
		p.violate("%s entered epoch %v as rank %d of %d, which others see otherwise", p.name, g.Epoch(), g.Rank(), g.Size())
		return
	}
	e.members[g.Rank()] = p
}

func (p *process) checkCall(c *call, err error) {
	if c.returned {
		p.violate("%s: operation %d returned twice", p.name, c.index)
		return
	}
	c.returned = true
	defer revoke(c.region)
	if !c.inPlace && !bytes.Equal(c.src, c.own()) {
		p.violate("%s: the source of operation %d was written", p.name, c.index)
	}
	p.checkFeedback(c, err)
	if err != nil {
		if c.miscounts {
			p.net.counts[miscounted]++
		}
		p.checkError(err)
		return
	}
	e, paired := p.epochs[c.epoch], c.signature.Collective >= wire.Send
	if c.index == 0 && !paired && c.epoch == p.group.Epoch() {
		p.checkSites(e)
	}
	if _, seen := e.calls[c.index]; !seen && !paired {
		e.calls[c.index], e.results[c.index] = c.signature, bytes.Clone(c.dst)
	}
	switch {
	case c.miscounts:
		p.violate("%s: operation %d succeeded with a part of another length than its peer's", p.name, c.index)
	case !c.right():
		p.violate("%s: wrong result of operation %d, %v", p.name, c.index, c.signature)
	case paired:
	case e.calls[c.index] != c.signature || c.signature.Collective == wire.AllReduce && !bytes.Equal(e.results[c.index], c.dst):
		p.violate("%s: operation %d, %v, differs from another rank's", p.name, c.index, c.signature)
	}
	p.net.counts["result checked"]++
	if c.long {
		p.net.counts["result checked of more than a shipped window"]++
	}
	if code := c.signature.Code; code != wire.NoCode {
		p.net.counts["result checked of a call that asks for "+code.String()]++
	}
	if p.onOneHost() {
		p.net.counts["result checked of a job on one host"]++
	}
	p.net.counts["checked: "+c.signature.Collective.String()]++
	switch {
	case c.uneven:
		p.net.counts["checked: "+c.signature.Collective.String()+"V"]++
	case c.signature.Reduces():
		p.net.counts["checked: "+c.signature.Op.String()]++
	case c.match.AnyRank:
		p.net.counts["checked: any rank"]++
	case c.signature.Tag == wire.AnyTag:
		p.net.counts["checked: any tag"]++
	}
}

var causes = map[wire.Cause]string{
	wire.Lost: "lost", wire.Left: "left", wire.Regrouped: "regrouped", wire.Late: "late", wire.Mismatched: "mismatch", wire.Aborted: "aborted",
}

// checkError holds an error to the faults that have been injected.
func (p *process) checkError(err error) {
	var f *rank.Failure
	switch {
	case errors.Is(err, rank.ErrClosed) && p.closing:
	case !errors.As(err, &f) || len(p.harmed) == 0 && !p.ending:
		p.violate("%s: error without a cause: %v", p.name, err)
	case !p.fair(f):
		p.violate("%s: error that blames the wrong ranks: %v", p.name, err)
	default:
		p.net.counts["error: "+causes[f.Cause]]++
		p.checkPrompt(f)
	}
}

func (r *run) harmedBy(kinds ...Kind) bool {
	return slices.ContainsFunc(r.harmed, func(f Fault) bool { return slices.Contains(kinds, f.Kind) })
}

const misjudged = "error that names the wrong side of a healing partition"

func (p *process) fair(f *rank.Failure) bool {
	innocent := func(r wire.Rank) bool { q := p.processOf(f.Cards[r]); return !q.guilty && !q.closing && q.group != nil }
	switch f.Cause {
	case wire.Mismatched:
		return p.harmedBy(Mismatch) && len(f.Calls) == 2
	case wire.Late:
		if len(f.Ranks) == 0 && len(f.Calls) > 0 { // a Recv from any rank cannot tell who is late
			return true
		}
	case wire.Aborted:
		return !innocent(f.Origin)
	case wire.Lost:
		// Ranks that were cut off or frozen cannot tell whose fault it was.
		if p.guilty || !slices.ContainsFunc(f.Ranks, innocent) {
			return true
		}
		// Nor can anyone, if a lossy partition heals between one probe and the next. That is allowed, and counted.
		p.net.counts[misjudged]++
		return p.Weather.Loss+p.Weather.Corrupt+p.Weather.Lag > 0 && !innocent(f.Origin) && p.harmedBy(RankDeaf, RankMute, RankCut)
	}
	return len(f.Ranks) > 0 && !slices.ContainsFunc(f.Ranks, innocent)
}

// checkPrompt holds the time in which a crash was reported, to a rank that was waiting all the while.
func (p *process) checkPrompt(f *rank.Failure) {
	if f.Cause != wire.Lost || len(p.harmed) != 1 || !p.harmedBy(RankCrash) || !p.epochs[p.group.Epoch()].first {
		return
	}
	if took := p.net.now - p.processOf(f.Cards[f.Ranks[0]]).crashedAt; took > deadAfter+2*time.Second {
		p.violate("%s learnt of a crash after %v", p.name, took)
	}
}

func (p *process) checkJoinError(err error) {
	if p.role == regular && len(p.harmed) == 0 {
		p.violate("%s could not join: %v", p.name, err)
	}
}

func (p *process) checkRegroupError(err error) {
	switch {
	case errors.Is(err, member.ErrNoMajority):
		p.net.counts["error: no majority"]++
	case errors.Is(err, rank.ErrExcluded):
		p.net.counts["error: excluded"]++
	case !p.closing:
		p.violate("%s could not regroup: %v", p.name, err)
	}
}

func (p *process) checkSuccessor(next *rank.Group) {
	if p.violation != nil { // the epochs may not be as recorded
		return
	}
	e, o := p.epochs[p.group.Epoch()], next.Origin
	if e.successor == nil {
		e.successor = next
	}
	if first := e.successor; first.Epoch() != next.Epoch() || !slices.Equal(first.Origin.Ranks, o.Ranks) || first.Origin.Incomplete != o.Incomplete {
		p.violate("%s: epoch %v has two successors: %+v and %+v", p.name, p.group.Epoch(), first.Origin, o)
	}
	survivors := slices.DeleteFunc(slices.Clone(o.Ranks), func(r int) bool { return r < 0 })
	least := p.Operations
	for _, r := range survivors {
		least = min(least, e.completed[r])
	}
	switch size := len(e.members); {
	case o.Ranks[next.Rank()] != p.group.Rank() || !slices.IsSorted(survivors):
		p.violate("%s: rank %d was renumbered out of order: %v", p.name, p.group.Rank(), o.Ranks)
	case 2*len(survivors) < size || 2*len(survivors) == size && survivors[0] != 0:
		p.violate("%s: %v of %d ranks went on without a majority", p.name, survivors, size)
	case o.Incomplete != uint64(least)+1:
		p.violate("%s: operation %d is called the first incomplete one, but all survivors completed %d", p.name, o.Incomplete, least)
	}
}

func (p *process) checkClosed(err error) {
	if calm := p.Weather.Loss+p.Weather.Corrupt == 0; err != nil && calm && len(p.harmed) == 0 {
		p.violate("%s could not close: %v", p.name, err)
	}
	if held := p.node.Stats().Fragments; held != 0 {
		p.violate("%s closed, and still holds %d fragments", p.name, held)
	}
	p.checkHungUp(p.host)
}

// checkRankMemory allows a window each of partials, of sums that are twice as wide, of sums that came a
// window early, and of results; and the same again for what waits on hops to be acknowledged. The widest
// sums are three times that, a Recv may have two signals waiting, and a transfer lets a hop's window grow.
func (p *process) checkRankMemory() {
	p.scale = max(p.scale, p.node.Stats().Blocks.Scale)
	window := p.window << p.scale
	most, transfer := 12*window+maxUnacknowledged*p.Ranks, maxUnacknowledged
	if p.SecondRail { // it has a congestion window of its own, which grows alike
		transfer += 2 * maxUnacknowledged
	}
	transfer *= int(1 + 2*p.Weather.Latency/congestion.MaxTarget) // a long path's window begins that much larger
	stats := p.node.Stats()
	if stats.Datagram > 0 { // in shorter datagrams than it was sized for, a transfer lets that window grow for longer
		transfer *= (p.typicalDatagram() + stats.Datagram - 1) / stats.Datagram
	}
	for _, c := range p.calls {
		if c.signature.Reproducible {
			most += 2 * (c.signature.BlocksPerDatagram() - 2) * window
		} else if c.signature.Collective == wire.Recv {
			most += 2
		} else if c.signature.Collective == wire.Send {
			most += transfer
		} else if c.signature.Pairwise() || c.uneven {
			most += transfer * (c.size - 1)
		}
	}
	if held := stats.Fragments; held > most+p.onStreams(p.host) {
		p.violate("%s holds %d fragments, with a window of %d", p.name, held, window)
	}
}

// maxUnacknowledged is what a new hop's congestion window lets wait for a delayed acknowledgement.
const maxUnacknowledged = 16

// maxStreamed is how many frames may be unacknowledged on a stream.
const maxStreamed = 256

// onStreams is what a host's streams may add to its fragments: the frame that each is reading, and those that it has
// taken to write. A frame takes a position in the window as a datagram does, so it needs no further allowance.
func (r *run) onStreams(h *host) (fragments int) {
	if s := r.listening[h]; s != nil {
		for _, e := range s.ends {
			fragments += 1 + min(e.wakes, maxStreamed)
		}
	}
	if r.Encrypt { // each has a sealed copy
		fragments *= 2
	}
	return fragments
}

// checkSwitchMemory allows for two windows of each rank's partials, each datagram of which may go on as several blocks.
// Shards share the memory for slots, and each has hops of its own.
func (r *run) checkSwitchMemory(h *switchHost) {
	window := r.window << r.scale
	slots, most := h.relay.Stats().Slots.Bytes, (2*max(2, r.widest)*window+maxUnacknowledged)*(r.Ranks+r.Replacements)*2
	for _, shard := range h.relay {
		if held := shard.Stats().Fragments; slots > r.Memory || held > most+r.onStreams(h.host) {
			r.violate("a switch holds %d bytes of slots and one shard %d fragments, with a window of %d", slots, held, window)
		}
	}
}

// checkEnd requires that a majority which no fault hit has finished.
func (r *run) checkEnd() {
	guilty := len(slices.DeleteFunc(slices.Clone(r.ranks), func(p *process) bool { return !p.guilty }))
	finished := slices.ContainsFunc(r.processes, func(p *process) bool { return p.succeeded })
	for _, p := range r.ranks {
		if len(r.harmed) == 0 && !p.succeeded || 2*guilty < r.Ranks && !finished && !r.ending {
			r.violate("%s did not finish, with %d of %d ranks at fault", p.name, guilty, r.Ranks)
		}
	}
}

func (r *run) checkReclaimed() {
	for _, h := range r.switches {
		if h.relay == nil {
			continue
		}
		if s := h.relay.Stats(); s.Jobs+s.Ranks+s.Names+s.Fragments+s.Slots.Entries != 0 || s.Slots.Bytes != 0 {
			r.violate("the job is gone, and a switch still holds %+v", s)
		}
		r.checkHistory(h.relay[0].View())
		if r.Fabric == nil { // links keep their streams
			r.checkHungUp(h.host)
		}
	}
}

func (r *run) checkHungUp(h *host) {
	if s := r.listening[h]; s != nil && len(s.ends) > 0 {
		r.violate("%v has no hop left, and still %d connections", h.addr, len(s.ends))
	}
}
