package server

import (
	"time"

	"github.com/braid-collectives/braid/faulttol"
)

// Status is a switch and what it knows of its fabric, at one moment. Counters run from the start of the
// switch, job or hop that they are of. Names are users' text. As JSON it is /status.json.
type Status struct {
	ID       string        `json:"id"`
	Name     string        `json:"name"`
	Address  string        `json:"address"` // that it listens on
	Version  string        `json:"version"`
	Time     time.Time     `json:"time"`
	Uptime   time.Duration `json:"uptime_ns"`
	Draining bool          `json:"draining"`
	Ranks    int           `json:"ranks"` // attached here
	Counters Counters      `json:"counters"`
	// MergeRatio is the blocks taken in for each one sent on, over the last 2 to 4 s; 0 if none was.
	MergeRatio float64       `json:"merge_ratio"`
	Slots      SlotStatus    `json:"slots"`
	Shards     []ShardStatus `json:"shards"`
	// Links lead to neighbours, and Unlinked has the addresses of the peers that it is still asking for one.
	Links    []LinkStatus   `json:"links"`
	Unlinked []string       `json:"unlinked"`
	Down     []DownLink     `json:"down"`    // newest first
	Fabric   []SwitchStatus `json:"fabric"`  // nearest first, and so this switch
	Jobs     []JobStatus    `json:"jobs"`    // largest first
	Joining  []JoiningJob   `json:"joining"` // longest waiting first
	Ended    []EndedJob     `json:"ended"`   // newest first
}

// Counters are those of the whole switch.
type Counters struct {
	Partials     uint64            `json:"partials"`      // blocks taken in
	PartialBytes uint64            `json:"partial_bytes"` // of the values in them
	Forwarded    uint64            `json:"forwarded"`     // blocks sent on
	Merged       uint64            `json:"merged"`
	Declined     uint64            `json:"declined"`
	Expired      uint64            `json:"expired"`
	Evicted      uint64            `json:"evicted"`
	Results      uint64            `json:"results"`
	Sent         uint64            `json:"sent"`
	Resent       uint64            `json:"resent"`
	Shared       uint64            `json:"shared"` // of those sent, the ones whose bytes went to several ranks
	Cloned       uint64            `json:"cloned"` // runs of them that the kernel copied
	Handed       uint64            `json:"handed"` // datagrams that came to the wrong shard
	Diverted     uint64            `json:"diverted"`
	Detoured     uint64            `json:"detoured"`
	LinkFailures uint64            `json:"link_failures"`
	Refused      uint64            `json:"refused"`
	Dropped      map[string]uint64 `json:"dropped"` // by cause, every cause
	Ended        map[string]uint64 `json:"ended"`   // jobs, by every value of EndedJob.Why
}

// ShardStatus is one shard's part of the Counters.
type ShardStatus struct {
	Partials uint64 `json:"partials"`
	Results  uint64 `json:"results"`
}

// SlotStatus is the use of the memory for slots.
type SlotStatus struct {
	Blocks int   `json:"blocks"` // being merged now
	Bytes  int64 `json:"bytes"`
	Peak   int64 `json:"peak_bytes"`
	Limit  int64 `json:"limit_bytes"`
}

// HopStatus is this switch's end of a hop. Bytes are those of data packets, as UDP payload.
type HopStatus struct {
	Name     string        `json:"name"`
	Address  string        `json:"address"`
	Sent     uint64        `json:"sent_bytes"`
	Received uint64        `json:"received_bytes"`
	Resent   uint64        `json:"resent"`
	Waiting  int           `json:"waiting"`
	Base     time.Duration `json:"base_ns"`  // the shortest recent round trip; 0 if none is known
	Queue    time.Duration `json:"queue_ns"` // the load, as the choice of path sees it
}

// LinkStatus is a hop to a switch.
type LinkStatus struct {
	ID string `json:"id"`
	HopStatus
}

// A DownLink is a neighbour whose link has failed, whichever end had asked for it.
type DownLink struct {
	ID      string        `json:"id"`
	Name    string        `json:"name"`
	Address string        `json:"address"`
	Why     string        `json:"why"`
	Ago     time.Duration `json:"ago_ns"`
}

// MemberStatus is a hop to a rank.
type MemberStatus struct {
	Rank int `json:"rank"`
	HopStatus
}

// SwitchStatus is one switch of the fabric. Only neighbours and those whose reports pass here have a Name.
type SwitchStatus struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Distance int    `json:"distance"`
	Draining bool   `json:"draining"`
	Ranks    int    `json:"ranks"`
	Edges    []Edge `json:"edges"`
}

// An Edge is one direction of a link anywhere in the fabric, with its load if that has been reported here.
type Edge struct {
	To       string        `json:"to"`
	Reported bool          `json:"reported"`
	Rate     float64       `json:"packets_per_second"`
	Delay    time.Duration `json:"delay_ns"`
}

// JobStatus is one epoch of a job. A switch that only passes its data on knows no name, tenant or reason.
type JobStatus struct {
	faulttol.Diagnosis
	Tag        string  `json:"tag"`
	Attached   int     `json:"attached"`
	Reachable  int     `json:"reachable"`
	Datagram   int     `json:"datagram"`
	Level      int     `json:"level"`
	Reason     string  `json:"level_reason"`
	Partials   uint64  `json:"partials"`
	Forwarded  uint64  `json:"forwarded"`
	MergeRatio float64 `json:"merge_ratio"` // as in Status
	Worth      Worth   `json:"worth"`
	Broken     bool    `json:"broken"` // it is in Status.Ended too, and its ranks have yet to leave
	// The ranks that are attached here, and those that were: up to 1,024 in all jobs, and culprits beyond that.
	Members []MemberStatus `json:"members"`
	Gone    []GoneMember   `json:"gone"`
}

// A GoneMember is a rank that is no longer attached to this switch.
type GoneMember struct {
	Rank int           `json:"rank"`
	Name string        `json:"name"`
	Why  string        `json:"why"`    // "silent" or "left"
	Ago  time.Duration `json:"ago_ns"` // since it was last heard
}

// Worth is what a job has moved over its links, as the ranks at this switch report it.
type Worth struct {
	Ranks  int     `json:"ranks"`            // that have reported
	Rate   float64 `json:"bytes_per_second"` // of the tensors that one rank has lately completed
	Moved  uint64  `json:"moved_bytes"`      // sent and received by those ranks, with headers
	Ring   uint64  `json:"ring_bytes"`       // the same, had they been in a ring over TCP
	Saving float64 `json:"saving"`           // 1 - Moved/Ring, or 0 while Ring is
}

// A JoiningJob has ranks that have waited in Join for a second or more.
type JoiningJob struct {
	Job      string        `json:"job"`
	Tenant   string        `json:"tenant,omitempty"`
	Size     int           `json:"size"`
	Node     string        `json:"node"` // of the rank that tells of it, which is rank 0 if that is at this switch
	Waited   time.Duration `json:"waited_ns"`
	Missing  []int         `json:"missing"` // the first 64
	Lacks    string        `json:"lacks"`   // such as "ranks 2-3, 7"
	Evidence string        `json:"evidence"`
}

// An EndedJob is an epoch of a job that is over, or a Join that was given up.
type EndedJob struct {
	Job      string        `json:"job"`
	Tenant   string        `json:"tenant,omitempty"`
	Tag      string        `json:"tag"` // empty if it never joined
	Size     int           `json:"size"`
	At       time.Time     `json:"at"`
	Ago      time.Duration `json:"ago_ns"`
	Ran      time.Duration `json:"ran_ns"`
	Why      string        `json:"why"` // docs/troubleshooting.md lists the values
	Failed   bool          `json:"failed"`
	Resumed  bool          `json:"resumed"` // ranks went on in a new epoch, by Shrink or Grow
	Culprit  string        `json:"culprit"`
	Evidence string        `json:"evidence"`
	Ranks    []int         `json:"ranks"` // the first 64 that Culprit names
	Nodes    []string      `json:"nodes"` // as in a verdict, and at most four
	Worth    Worth         `json:"worth"`
}
