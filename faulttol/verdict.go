// Package faulttol has the verdicts that say why a job is slow or stuck, as ranks and switches give them to programs.
package faulttol

import (
	"fmt"
	"time"
)

// Kind is what is wrong with a job.
type Kind string

// The kinds of verdict, gravest first. docs/troubleshooting.md says what to do about each.
const (
	UnlikeCalls  Kind = "unlike-calls"          // ranks made different calls at the same point
	HungOutside  Kind = "hung-outside"          // a rank has started fewer operations than the rest
	HungInside   Kind = "hung-in-communication" // a rank is out of reach, or all have started and a hop makes no progress
	DropsLarge   Kind = "drops-large-packets"   // a hop carries probes and no data
	SlowOutside  Kind = "slow-outside"          // a rank keeps arriving last
	SlowInside   Kind = "slow-in-communication" // a link, a sender or a receiver is far behind its like
	FallenBack   Kind = "fallen-back"           // ranks do without a switch that they were given
	OutOfSlots   Kind = "out-of-slots"          // a switch passes on what it has no memory to merge
	NarrowPath   Kind = "narrow-path"           // a path carries less than its ends' MTU, so datagrams are smaller
	SmallBuffers Kind = "small-buffers"         // a socket's buffer overflows, or caps its rate
)

// Stops reports whether a job with this verdict makes no progress.
func (k Kind) Stops() bool {
	return k == UnlikeCalls || k == HungOutside || k == HungInside || k == DropsLarge
}

// Slows reports whether the job runs at the culprit's pace. A verdict that neither stops nor slows is advice.
func (k Kind) Slows() bool { return k == SlowOutside || k == SlowInside }

// A Verdict says what is wrong, who is to blame, and how that is known. Its texts hold users' names.
type Verdict struct {
	Kind     Kind     `json:"kind"`
	Culprit  string   `json:"culprit"` // such as "rank 3 (gpu-17)"
	Evidence string   `json:"evidence"`
	Ranks    []int    `json:"ranks,omitempty"` // those that Culprit names, ascending
	Nodes    []string `json:"nodes,omitempty"` // their machines or, with no Ranks, the switches to blame: at most eight
}

func (v Verdict) String() string { return fmt.Sprintf("%s: %s: %s", v.Kind, v.Culprit, v.Evidence) }

// A Cell of the matrix is one direction of one hop, over the latest round of reports.
type Cell struct {
	From    string        `json:"from"` // "rank 3", or "switch leaf0"
	To      string        `json:"to"`
	Packets int           `json:"packets"` // acknowledged
	Resent  int           `json:"resent"`
	Delay   time.Duration `json:"delay_ns"` // the mean round trip, less queueing on the way back
	Busy    float64       `json:"busy"`     // the share of the round in which something was unacknowledged
	Stuck   time.Duration `json:"stuck_ns"` // the age of the oldest such packet
}

// A Diagnosis is how one job stands.
type Diagnosis struct {
	Job      string    `json:"job"` // empty at a switch that only passes its data on
	Tenant   string    `json:"tenant,omitempty"`
	Size     int       `json:"size"`
	Verdicts []Verdict `json:"verdicts"` // gravest first; none if it is healthy
	Matrix   []Cell    `json:"matrix"`   // the hops that carried data
}
