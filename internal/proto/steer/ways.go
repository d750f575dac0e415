package steer

import (
	"log/slog"
	"time"
)

// Ways holds the Way that a rank's operations take. On rank 0 it also times them, and proposes the next.
type Ways struct {
	// Propose, if set, takes the place of rank 0's measurements. Any Ways in any order must give the right results.
	Propose func() Way

	log   *slog.Logger
	sight func() Sight

	current    Way
	chooser    *Chooser // nil but on rank 0
	payoff     payoff
	overlap    overlap
	frameBytes func(Way) int // the longest payload of a Way's frames; nil until the epoch has its terms
	logged     *Summary      // nil before the first
}

// A Load is a large operation, as it is timed.
type Load struct {
	Way            Way
	Bytes, Travels int     // of its tensor, and of that as it is coded
	Shrinks        float64 // how many times shorter the code that it asks for is, even if that is waived; or 0
	Crowded        bool    // so many others are in flight that they would fill the path without it
}

// overlap tells whether large operations usually come in a crowd. The last few of every burst do not, and change nothing.
type overlap struct {
	lead  int // of those that did over those that did not, from 0 to overlapLead
	usual bool
}

const overlapLead = 8

func (o *overlap) note(crowded bool) {
	if crowded {
		o.lead = min(o.lead+1, overlapLead)
	} else {
		o.lead = max(o.lead-1, 0)
	}
	o.usual = o.lead == overlapLead || o.usual && o.lead > 0
}

// Current is that of an operation which starts at the position that the Split has last followed.
func (w *Ways) Current() Way { return w.current }

func (w *Ways) adopt(way Way) {
	if way != w.current {
		w.log.Debug("large operations take another way", "route", way.Route, "size", way.Size, "waives", way.Waives, "pipelined", way.Pipelined)
	}
	w.current = way
}

// Summary returns what that Way comes to, with the switches that this rank has now.
func (w *Ways) Summary() Summary {
	summary := Summary{Switched: !w.current.Direct && w.sight().switched(), Streamed: w.current.Streamed}
	if w.current.Size > 0 {
		summary.FrameBytes = w.frameBytes(w.current)
	}
	return summary
}

// Begin notes that an operation starts.
func (w *Ways) Begin(l Load) {
	if w.chooser == nil {
		return
	}
	w.chooser.Begin(l.Way, l.Travels)
	if l.Way.Route != w.chooser.way.Route { // trials come and go all the time
		return
	}
	if l.Shrinks > 0 {
		w.payoff.begin(l.Way.Waives, l.Bytes)
	}
	if summary := w.Summary(); w.logged == nil || *w.logged != summary {
		w.logged = new(summary)
		w.log.Info("the way of large operations", "switched", summary.Switched, "streamed", summary.Streamed, "frame", summary.FrameBytes)
	}
}

// End notes how long it took.
func (w *Ways) End(l Load, took time.Duration) {
	if w.chooser == nil {
		return
	}
	w.chooser.End(l.Way, l.Travels, took, w.sight())
	w.overlap.note(l.Crowded)
	switch {
	case l.Shrinks == 0:
	case l.Way.Route == w.chooser.way.Route:
		w.payoff.end(l.Way.Waives, l.Bytes, took, l.Shrinks, w.chooser.fast)
	default:
		w.payoff.skip(l.Way.Waives)
	}
}

// proposal returns rank 0's, or 0 if it has nothing to choose from. One trial runs at a time.
func (w *Ways) proposal() uint8 {
	switch {
	case w.Propose != nil:
		return w.Propose().Proposal()
	case w.chooser == nil:
		return 0
	}
	way := w.chooser.way
	if w.chooser.wanted == 0 {
		w.payoff.try()
	}
	if w.payoff.wanted == 0 {
		way = w.chooser.Propose(w.sight())
	}
	way.Waives = w.payoff.propose()
	way.Pipelined = w.overlap.usual && way.Size > 0 && !way.Direct && !way.Spills && w.sight().switched()
	return way.Proposal()
}
