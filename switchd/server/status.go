package server

import (
	"time"

	"github.com/braid-collectives/braid/faulttol"
)

// Status is a switch and what it knows of its fabric, at one moment. Counters run from the start of the
// switch, job or hop that they are of. Names are users' text. docs/monitoring.md describes it as JSON.
type Status struct {
	ID       string        `json:"id"`
	Name     string        `json:"name"`
	Uptime   time.Duration `json:"uptime_ns"`
	Draining bool          `json:"draining"`
	Ranks    int           `json:"ranks"` // attached here
	Counters Counters      `json:"counters"`
	Slots    SlotStatus    `json:"slots"`
	Shards   []ShardStatus `json:"shards"`
	// Links lead to neighbours, and Unlinked has the addresses of the peers that it is still asking for one.
	Links    []LinkStatus   `json:"links"`
	Unlinked []string       `json:"unlinked"`
	Fabric   []SwitchStatus `json:"fabric"` // nearest first, and so this switch
	Jobs     []JobStatus    `json:"jobs"`   // largest first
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
	Base     time.Duration `json:"base_ns"`  // the shortest recent round trip
	Queue    time.Duration `json:"queue_ns"` // the load, as the choice of path sees it
}

// LinkStatus is a hop to a switch.
type LinkStatus struct {
	ID string `json:"id"`
	HopStatus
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
	Tag       string         `json:"tag"`
	Attached  int            `json:"attached"`
	Reachable int            `json:"reachable"`
	Datagram  int            `json:"datagram"`
	Level     int            `json:"level"`
	Reason    string         `json:"level_reason"`
	Partials  uint64         `json:"partials"`
	Forwarded uint64         `json:"forwarded"`
	Members   []MemberStatus `json:"members"` // the attached ranks, up to 1,024 in all jobs
}
