package wire

import (
	"math"
	"time"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
)

// Limits that keep Findings inside one datagram.
const (
	maxFindings = 8
	maxKind     = 32
)

// A Party is one end of a hop: a switch, or if Switch is 0 a rank.
type Party struct {
	Switch Nonce `json:"switch,omitempty"`
	Rank   Rank  `json:"rank"`
}

func (p *Party) code(c *coder) {
	number(c, &p.Switch)
	number(c, &p.Rank)
	c.require(p.Switch == 0 || p.Rank == 0)
}

// Report tells a judge how a rank or switch has fared in the round that has just ended.
type Report struct {
	// Job, To and HopLimit let switches pass a switch's report on to a judge.
	Job      Token `json:"-"`
	To       Rank  `json:"-"`
	HopLimit uint8 `json:"-"`

	From   Party         `json:"from"`
	Name   string        `json:"name"`    // of the rank's node, or of the switch
	Span   time.Duration `json:"span_ns"` // since its last report, which is what Hops and the counts cover
	Buffer uint32        `json:"buffer"`  // bytes of datagrams that its socket holds
	// Intake is the KiB that came to that socket in the round, and Overflows the batches that it had no room for.
	Intake    uint32      `json:"intake_kib,omitempty"`
	Overflows uint16      `json:"overflows,omitempty"`
	Hops      []HopReport `json:"hops"`

	// Of a rank, and only of its caller's collectives. Inside and Outside add up the time with and without one in flight,
	// until the latest completed. Still is the time since it began or completed one, or one made progress.
	Entered   Operation     `json:"entered"`
	Completed Operation     `json:"completed"`
	Inside    time.Duration `json:"inside_ns"`
	Outside   time.Duration `json:"outside_ns"`
	Still     time.Duration `json:"still_ns"`
	Lopsided  bool          `json:"lopsided,omitempty"` // much of the round went on calls in which ranks have unequal parts
	Mailing   bool          `json:"mailing,omitempty"`  // it is in a Send or Recv
	Absent    string        `json:"absent,omitempty"`   // the address of a switch that it was given and does not use
	Narrow    *Narrow       `json:"narrow,omitempty"`
	Worth     Worth         `json:"worth,omitzero"`

	// Of a switch: blocks taken in, and those of them that got no slot.
	Partials uint32 `json:"partials,omitempty"`
	Declined uint32 `json:"declined,omitempty"`
}

// Narrow is a path that was found to carry shorter datagrams than the interfaces at its ends.
type Narrow struct {
	To      Party  `json:"to"`
	Carried uint16 `json:"carried"`
	Wanted  uint16 `json:"wanted"`
}

// HopReport is the sending half of one hop, over one round.
type HopReport struct {
	To      Party         `json:"to"`
	Packets uint32        `json:"packets"` // acknowledged
	Resent  uint32        `json:"resent"`
	Busy    time.Duration `json:"busy_ns"`           // with something unacknowledged
	Delay   time.Duration `json:"delay_ns"`          // the mean round trip, less queueing on the way back
	Floor   time.Duration `json:"floor_ns"`          // its lower quartile
	Stuck   time.Duration `json:"stuck_ns"`          // the age of the oldest unacknowledged packet
	Near    bool          `json:"near,omitempty"`    // both ends are ranks of one host
	Far     bool          `json:"far,omitempty"`     // they are ranks under different leaves
	Large   bool          `json:"large,omitempty"`   // that packet is longer than a probe
	Answers bool          `json:"answers,omitempty"` // the far end has answered a probe lately
}

func (*Report) kind() Kind { return kindReport }

func (r *Report) code(c *coder) {
	number(c, &r.Job)
	number(c, &r.To)
	number(c, &r.HopLimit)
	c.flags(&r.Lopsided, &r.Mailing)
	r.From.code(c)
	c.text(&r.Name, MaxName)
	c.microseconds(&r.Span)
	number(c, &r.Buffer)
	number(c, &r.Intake)
	number(c, &r.Overflows)
	number(c, &r.Entered)
	number(c, &r.Completed)
	c.nanoseconds(&r.Inside)
	c.nanoseconds(&r.Outside)
	c.nanoseconds(&r.Still)
	c.text(&r.Absent, MaxName)
	optional(c, &r.Narrow, (*Narrow).code)
	r.Worth.code(c)
	number(c, &r.Partials)
	number(c, &r.Declined)
	list(c, &r.Hops, maxlen.ReportHops, (*HopReport).code)
}

func (n *Narrow) code(c *coder) {
	n.To.code(c)
	number(c, &n.Carried)
	number(c, &n.Wanted)
}

func (h *HopReport) code(c *coder) {
	h.To.code(c)
	c.flags(&h.Near, &h.Far, &h.Large, &h.Answers)
	number(c, &h.Packets)
	number(c, &h.Resent)
	c.microseconds(&h.Busy)
	c.microseconds(&h.Delay)
	c.microseconds(&h.Floor)
	c.microseconds(&h.Stuck)
}

// microseconds codes a time as a u32, which holds over an hour. A longer one is cut to that.
func (c *coder) microseconds(d *time.Duration) {
	n := uint32(min(max(0, d.Microseconds()), math.MaxUint32))
	number(c, &n)
	if c.reading {
		*d = time.Duration(n) * time.Microsecond
	}
}

func (c *coder) nanoseconds(d *time.Duration) {
	n := uint64(max(0, *d))
	number(c, &n)
	if c.reading {
		c.require(n <= math.MaxInt64)
		*d = time.Duration(n)
	}
}

// Findings are a judge's verdicts on its job. They answer a Report, and ranks pass them on to switches.
type Findings struct {
	Job      Token
	Judge    Rank
	Round    Seq
	Verdicts []Finding
}

// Finding is one verdict.
type Finding struct {
	Kind, Culprit, Evidence string
	Ranks                   []Rank // ascending
	Nodes                   []string
}

func (*Findings) kind() Kind { return kindFindings }

func (f *Findings) code(c *coder) {
	number(c, &f.Job)
	number(c, &f.Judge)
	number(c, &f.Round)
	list(c, &f.Verdicts, maxFindings, (*Finding).code)
}

func (f *Finding) code(c *coder) {
	c.text(&f.Kind, maxKind)
	c.text(&f.Culprit, maxlen.Culprit)
	c.text(&f.Evidence, maxlen.Reason)
	c.ranks(&f.Ranks, reportRanges)
	list(c, &f.Nodes, maxlen.Blamed, func(s *string, c *coder) { c.text(s, MaxName) })
}

// Trim drops the last verdicts until the rest fit one datagram, as any one does.
func (f *Findings) Trim() {
	for len(f.Verdicts) > maxFindings || len(AppendControl(nil, Sender{}, f)) > maxControl {
		f.Verdicts = f.Verdicts[:len(f.Verdicts)-1]
	}
}
