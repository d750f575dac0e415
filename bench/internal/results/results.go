// Package results is the JSON file of a comparison. docs/benchmarking.md describes it.
package results

import (
	"time"

	"github.com/braid-collectives/braid/bench/internal/stats"
)

// Format changes when a field changes its meaning. Fields may be added without that.
const Format = "braid-bench compare 1"

// A Comparison is a whole file. Figures that were not measured are left out of it.
type Comparison struct {
	Format     string      `json:"format"`
	Finished   time.Time   `json:"finished"`
	Machine    Machine     `json:"machine"`
	Network    Network     `json:"network"`
	Method     Method      `json:"method"`
	Contenders []Contender `json:"contenders"`
	Summary    *Summary    `json:"summary,omitempty"`
}

// A Machine is what all nodes ran on. The peers' versions are in their About.
type Machine struct {
	Braid  string `json:"braid"`
	Go     string `json:"go"`
	Kernel string `json:"kernel"`
	Arch   string `json:"arch"`
	Cores  int    `json:"cores"`
}

// A Network is what joined the ranks.
type Network struct {
	Kind        string  `json:"kind"`
	Description string  `json:"description"`
	Ranks       int     `json:"ranks"`
	Hosts       int     `json:"hosts"`
	Leaves      int     `json:"leaves"`
	Spines      int     `json:"spines"`
	Rate        string  `json:"rate"`
	MTU         int     `json:"mtu,omitempty"`
	RoundTrip   float64 `json:"round_trip_ms,omitempty"`
	LongRate    string  `json:"long_rate,omitempty"` // between sites
	Firewall    bool    `json:"firewall,omitempty"`  // at every host, in Braid's turns alone
}

// A Method is how all contenders were timed.
type Method struct {
	Collective   string            `json:"collective"`
	Title        string            `json:"title"`
	Description  string            `json:"description"`
	Rounds       int               `json:"rounds"`
	Iterations   int               `json:"iterations"` // the least of any size in a round
	Warmup       int               `json:"warmup"`
	SwitchdFlags []string          `json:"switchd_flags,omitempty"`
	Environment  map[string]string `json:"environment,omitempty"`
	Cores        *Cores            `json:"cores,omitempty"`
}

// Cores are those that each process was given. Zero stands for what the others left.
type Cores struct {
	Rank        int    `json:"rank"`
	Switchd     int    `json:"switchd"`
	Shared      bool   `json:"shared"` // the machine had too few to keep them apart
	Description string `json:"description"`
}

// A Contender has no figures if it was missing or failed.
type Contender struct {
	Name     string        `json:"name"`
	About    string        `json:"about"`
	Peer     bool          `json:"peer"` // another library than Braid
	Missing  string        `json:"missing,omitempty"`
	Failure  string        `json:"failure,omitempty"`
	Sizes    []Measurement `json:"sizes,omitempty"`
	Switches []Switch      `json:"switches,omitempty"`
	LinkOut  float64       `json:"busiest_link_out,omitempty"` // tensors an operation
	LinkIn   float64       `json:"busiest_link_in,omitempty"`
	LongOut  float64       `json:"long_link_out,omitempty"` // of the first site, likewise
	LongIn   float64       `json:"long_link_in,omitempty"`
}

// A Measurement is of one size. Its slices have one operation's share of each timed iteration, in order.
type Measurement struct {
	Size    int64             `json:"bytes"`
	Batch   int               `json:"batch"`
	Times   []time.Duration   `json:"times_ns"`
	Time    stats.Percentiles `json:"time_us"`
	Goodput float64           `json:"goodput_mbit_s"`
	Merge   float64           `json:"merge,omitempty"`

	Accuracy *Accuracy `json:"accuracy,omitempty"`

	RankCPU         []time.Duration `json:"rank_cpu_ns"`
	RankCost        float64         `json:"rank_cpu_s_per_gb"`
	RankCPUOverGloo float64         `json:"rank_cpu_over_gloo,omitempty"`
	SwitchCPU       []time.Duration `json:"switch_cpu_ns,omitempty"`
	SwitchCost      float64         `json:"switch_cpu_s_per_gb,omitempty"`

	IntakeBytes int64         `json:"intake_bytes,omitempty"`
	IntakeCPU   time.Duration `json:"intake_cpu_ns,omitempty"`
	IntakeRate  float64       `json:"intake_gbit_per_cpu_s,omitempty"`
}

// Accuracy is that of a contender which compresses, over all ranks and timed iterations.
type Accuracy struct {
	SquaredError float64 `json:"squared_error"`   // over the squared norm
	Bytes        uint64  `json:"bytes,omitempty"` // that Braid was given
	CodedBytes   uint64  `json:"coded_bytes"`     // those of them that its code carried
}

// A Switch is one switchd's counters over all turns.
type Switch struct {
	Name     string `json:"name"`
	Partials uint64 `json:"partials"`
	Merged   uint64 `json:"merged"`
}

// A Summary sets one form of Braid against the peers.
type Summary struct {
	Of      string   `json:"of"`
	Without []string `json:"without,omitempty"` // peers that were asked for, and not measured
	Sizes   []Lead   `json:"sizes"`
	Worst   Lead     `json:"worst"`
}

// A Lead is over the fastest peer at one size.
type Lead struct {
	Size     int64   `json:"bytes"`
	Time     float64 `json:"time_us"`
	Peer     string  `json:"peer"`
	PeerTime float64 `json:"peer_time_us"`
	Goodput  float64 `json:"goodput_ratio"`
}
