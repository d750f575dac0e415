package allreduce

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/recorder"
	"github.com/braid-collectives/braid/wire"
)

// The grains of statistics.
const (
	statsOff = "off"
	statsHop = "hop"
	statsQP  = "qp"
)

const (
	defaultHungAfter = 5 * time.Second
	minHungAfter     = time.Second
	// recorderWait is how long the errors of a broken group wait for its file, since the process may then exit.
	recorderWait = time.Second
)

// CollectiveStats sums up a group's completed operations of one kind.
type CollectiveStats struct {
	Collective    string // such as "AllReduce"
	Count, Bytes  uint64 // Bytes are those of the longer buffer
	Time, Longest time.Duration
}

// HopStats is what a rank has sent to one neighbour.
type HopStats struct {
	Rank              int // -1 for a switch
	Address           netip.AddrPort
	Delivered, Resent uint64        // packets
	Busy              time.Duration // with something unacknowledged
	Delay             time.Duration // the mean round trip, less queueing on the way back
	QPs               []QPStats     // nil unless Config.Stats is "qp"
}

// QPStats is one of a hop's QPs.
type QPStats struct {
	Rail, Index int
	Sent, Lost  uint64        // packets
	Replaced    uint64        // times that it was given a fresh source port
	Queue       time.Duration // the queueing that it has met lately
}

func (s *settings) checkDiagnosis() error {
	s.Stats, s.HungAfter = cmp.Or(strings.ToLower(s.Stats), statsQP), cmp.Or(s.HungAfter, defaultHungAfter)
	switch {
	case !slices.Contains([]string{statsOff, statsHop, statsQP}, s.Stats):
		return fmt.Errorf("BRAID_STATS: %.40q is not one of off, hop and qp", s.Stats)
	case s.HungAfter < minHungAfter:
		return fmt.Errorf("BRAID_HUNG_AFTER: %v is less than %v, which is two rounds of reports", s.HungAfter, minHungAfter)
	}
	return nil
}

// diagnose gives the Machine its part in the diagnosis.
func (p *process) diagnose(machine *rank.Config) {
	if p.Stats != statsOff {
		machine.HungAfter = p.HungAfter
	}
	if p.Recorder != "" {
		p.saved = make(chan struct{})
		close(p.saved)
		machine.Troubled = p.save
	}
}

// detail adds what is kept for each group. It runs in the loop.
func (g *Group) detail(now packet.Time, s *Stats) {
	if g.process.Stats == statsOff {
		return
	}
	var totals [wire.Send]rank.Total
	totals, s.Inside, s.Outside = g.inner.Monitor.Totals()
	for c, t := range totals {
		if t.Count > 0 {
			s.Collectives = append(s.Collectives, CollectiveStats{wire.Collective(c).String(), t.Count, t.Bytes, t.Time, t.Longest})
		}
	}
	for _, h := range g.inner.Monitor.Hops(now, g.process.Stats == statsQP) {
		hop := HopStats{h.Rank, h.Remote, h.Delivered, h.Resent + h.Probes, h.Busy, h.Delay / time.Duration(max(1, h.Samples)), nil}
		for _, q := range h.QPs {
			hop.QPs = append(hop.QPs, QPStats(q))
		}
		s.Hops = append(s.Hops, hop)
	}
}

// Diagnosis returns why the job is slow or stuck now, gravest first, or why it was when the group broke. A
// healthy job has no verdict. It asks no other rank, and so may be called while an operation hangs.
func (g *Group) Diagnosis() (verdicts []faulttol.Verdict) {
	g.process.loop.Do(func(packet.Time) { verdicts = g.inner.Monitor.Verdicts() })
	return verdicts
}

// WriteRecord writes this rank's flight recorder, which "switchd doctor" reads: its latest operations, how
// its hops have fared, and the Diagnosis. It may be called at any time.
func (g *Group) WriteRecord(w io.Writer) error {
	var f recorder.File
	g.process.loop.Do(func(now packet.Time) { f = g.process.file(g.inner.Monitor.Record(now)) })
	if err := f.Write(w); err != nil {
		return fmt.Errorf("allreduce: writing the flight recorder: %w", err)
	}
	return nil
}

func (p *process) file(r *rank.Record) recorder.File {
	f := recorder.File{
		Job: p.Job, Epoch: r.Epoch.String(), Rank: r.Rank, Size: r.Size, Node: p.node.Card.Name, Time: time.Now(),
		Verdicts: r.Verdicts, Reports: r.Reports,
	}
	if r.Fault != nil {
		f.Error = publicError(r.Fault).Error()
	}
	for _, e := range r.Entries {
		f.Operations = append(f.Operations, recorder.Operation{
			Number: e.Number, Call: e.Signature.String(), Started: f.Time.Add(e.Started - r.Now), Took: cmp.Or(e.Ended, r.Now) - e.Started, Done: e.Ended != 0,
		})
	}
	return f
}

// save runs in the loop, which a file system that hangs must not hold up: a group that still works waits for
// nothing, and skips a record if the last is not written yet.
func (p *process) save(r *rank.Record) {
	previous, saved := p.saved, make(chan struct{})
	select {
	case <-previous:
	default:
		if r.Fault == nil {
			return
		}
	}
	f := p.file(r)
	p.saved = saved
	go func() {
		defer close(saved)
		<-previous
		if path, err := f.Save(p.Recorder); err != nil {
			p.Logger.Warn("the flight recorder could not be saved", "error", err)
		} else {
			p.Logger.Info("flight recorder saved", "file", path)
		}
	}()
	if r.Fault != nil {
		p.lease.awaitRecord(saved)
	}
}

// awaitRecord holds up all the endpoint's groups, so it does not wait while an earlier record is overdue.
func (e *endpoint) awaitRecord(saved chan struct{}) {
	if e.overdue != nil {
		select {
		case <-e.overdue:
		default:
			return
		}
	}
	select {
	case <-saved:
	case <-time.After(recorderWait):
		e.overdue = saved
	}
}

// diagnosed gives a timeout the verdicts that were reached before it.
func diagnosed(err error, f *rank.Failure) error {
	if e, ok := errors.AsType[*TimeoutError](err); ok {
		e.Verdicts = slices.Clone(f.Verdicts)
		for _, v := range f.Verdicts {
			e.detail += "; diagnosis: " + v.String()
		}
	}
	return err
}
