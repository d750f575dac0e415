package paper

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	elementSize = 4 // of a float32
	// crossLead is how long the cross traffic has to fill the queues before anything is timed.
	crossLead = 100 * time.Microsecond
	// patience bounds an operation: a fixed time, and a multiple of what its bytes take on one link.
	patienceBase, patienceFactor = 10 * time.Millisecond, 50
)

// Algorithm is a kind of allreduce.
type Algorithm int

// The algorithms. StaticBraid is Braid with every stripe kept on its default path.
const (
	Ring Algorithm = iota
	OneTree
	FourTrees
	Braid
	StaticBraid
)

func (a Algorithm) String() string {
	return [...]string{"ring", "1 static tree", "4 static trees", "Braid", "Braid, static"}[a]
}

// A Trial is one timed allreduce of float32 in each of some jobs, all started at the same moment.
type Trial struct {
	Fabric
	Algorithm Algorithm
	Jobs      int
	Ranks     int     // in each job
	Bytes     int     // in the tensor
	Congested bool    // the hosts that are in no job send cross traffic
	Late      float64 // the share of a rank's packets before which it pauses for a microsecond
	Seed      uint64  // picks hosts, roots and peers; the same for every Algorithm
}

// Outcome is what a Trial measured. Over several jobs, Time and Goodput are means.
type Outcome struct {
	Time    time.Duration // until a job's last rank has its result
	Goodput float64       // the tensor's Gbit over that time
	// Memory is the most that any one of Braid's switches held, in slots and in packets.
	Memory int64
}

// A stage is a Trial under way.
type stage struct {
	Trial
	net     *network
	jobs    [][]node // each job's hosts, in order
	others  []node
	began   time.Duration
	took    []time.Duration // by job
	running int             // jobs
}

// Run plays the Trial. It fails if an operation does not end, or if Braid gives a wrong sum.
func (t Trial) Run() (Outcome, error) {
	s := newStage(t)
	if t.Algorithm >= Braid {
		return runBraid(s)
	}
	s.disturb()
	start := func() { newRing(s).start() }
	if t.Algorithm != Ring {
		start = newForest(s, map[Algorithm]int{OneTree: 1, FourTrees: 4}[t.Algorithm], s.random(forRoots)).start
	}
	return s.time(start)
}

// The uses of a Trial's seed. Each host's cross traffic has the host's number.
const (
	forPlaces = 1<<16 + iota
	forRoots
	forNoise
	forMachines
)

func (t Trial) random(use uint64) *rand.Rand { return rand.New(rand.NewPCG(t.Seed, use)) }

func newStage(t Trial) *stage {
	s := &stage{Trial: t, net: newNetwork(t.Fabric, t.random(forNoise)), took: make([]time.Duration, t.Jobs)}
	for _, host := range t.random(forPlaces).Perm(t.Hosts()) {
		s.others = append(s.others, node(host))
	}
	for range t.Jobs {
		s.jobs = append(s.jobs, slices.Sorted(slices.Values(s.others[:t.Ranks])))
		s.others = s.others[t.Ranks:]
	}
	return s
}

// disturb starts the cross traffic and the pauses, if the Trial has any.
func (s *stage) disturb() {
	for _, host := range slices.Concat(s.jobs...) {
		s.net.links[host][0].late = s.Late
	}
	if s.Congested {
		s.net.startCrossTraffic(s.others, s.Seed)
		s.net.wait(crossLead)
	}
}

// time starts an operation in every job, and runs until finish has been called for each.
func (s *stage) time(start func()) (Outcome, error) {
	s.began = s.net.now
	s.running = s.Jobs
	start()
	limit := patienceBase + patienceFactor*time.Duration(s.Bytes*picosPerByte/1000)
	if !s.net.run(limit, func() bool { return s.running == 0 }) {
		return Outcome{}, fmt.Errorf("%d of %d jobs had not finished after a simulated %v", s.running, s.Jobs, limit)
	}
	var o Outcome
	for _, took := range s.took {
		o.Time += took
		o.Goodput += 8 * float64(s.Bytes) / float64(took) / float64(s.Jobs)
	}
	o.Time /= time.Duration(s.Jobs)
	return o, nil
}

func (s *stage) finish(job int) {
	s.took[job] = s.net.now - s.began
	s.running--
}
