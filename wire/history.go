package wire

import "github.com/braid-collectives/braid/internal/proto/maxlen"

// Worth is what a rank has moved in one epoch, against a ring.
type Worth struct {
	Rate  uint64 `json:"bytes_per_second"` // of the tensors that it has lately completed
	Moved uint64 `json:"moved_bytes"`      // sent and received on its links
	Ring  uint64 `json:"ring_bytes"`       // what a ring's rank would have moved
}

func (w *Worth) code(c *coder) {
	number(c, &w.Rate)
	number(c, &w.Moved)
	number(c, &w.Ring)
}

// Farewell tells a switch how an epoch has ended for a rank. Switches pass on those that have a Cause.
type Farewell struct {
	Job          Token
	Name, Tenant string // of the job; only between switches
	Cause        Cause  // 0 if the group is not broken
	Resumed      bool   // the rank goes on in another epoch
	Worth        Worth

	// Without a Cause, these name the ranks that had stopped answering.
	Culprit, Evidence string
	Ranks             []Rank // ascending
	Nodes             []string
}

func (*Farewell) kind() Kind { return kindFarewell }

func (f *Farewell) code(c *coder) {
	number(c, &f.Job)
	c.text(&f.Name, MaxJob)
	c.text(&f.Tenant, MaxTenant)
	number(c, &f.Cause)
	c.require(f.Cause <= Aborted)
	c.flags(&f.Resumed)
	f.Worth.code(c)
	c.text(&f.Culprit, maxlen.Culprit)
	c.text(&f.Evidence, maxlen.Reason)
	c.ranks(&f.Ranks, reportRanges)
	list(c, &f.Nodes, maxlen.FarewellNodes, func(s *string, c *coder) { c.text(s, MaxName) })
}

// Wait tells a switch that a rank is still in Join. It has no answer.
type Wait struct {
	Job, Node string
	Size      int
	Rank      Rank
	Over      bool   // all ranks have come
	Missing   []Rank // ascending
	Words     string // why, as far as the rank knows
}

// waitRoom is what is left of MinDatagram for the three texts of a Wait.
const waitRoom = MinDatagram - minHandshake - 12 - 4*reportRanges

func (*Wait) kind() Kind { return kindWait }

func (w *Wait) code(c *coder) {
	c.text(&w.Job, MaxJob)
	c.text(&w.Node, MaxName)
	c.size(&w.Size)
	number(c, &w.Rank)
	c.flags(&w.Over)
	c.ranks(&w.Missing, reportRanges)
	c.text(&w.Words, min(maxlen.Reason, waitRoom-min(len(w.Job), MaxJob)-min(len(w.Node), MaxName)))
	c.require(int(w.Rank) < w.Size && (len(w.Missing) == 0 || int(w.Missing[len(w.Missing)-1]) < w.Size))
}
