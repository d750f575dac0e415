package compare

import (
	"context"
	"slices"

	"github.com/braid-collectives/braid/bench/internal/cluster"
)

// The contenders' names, as the report shows them.
const (
	braid             = "Braid"
	braidLossy        = "Braid under loss"
	braidBFloat16     = "Braid bfloat16"
	braidReproducible = "Braid reproducible"
	braidEncrypted    = "Braid encrypted"
	braidFused        = "Braid fused"
	braidAsync        = "Braid in flight"
	braidOneByOne     = "Braid one by one"
	braidDirect       = "Braid direct"
	braidSwitched     = "Braid switched"
	braidStreamed     = "Braid streamed"
	braidUDP          = "Braid UDP"
	braidTCP          = "Braid TCP"
	braidPreloaded    = "Braid under Open MPI"
	gloo              = "Gloo"
	mpiDefault        = "Open MPI default"
	mpiRing           = "Open MPI ring"
	mpiTwoCopies      = "Open MPI 2 copies"
)

// The names that stand for one thing, which is as fast as the best of them.
var (
	Default  = []string{braid}
	Fixed    = []string{braidSwitched, braidStreamed, braidUDP, braidTCP} // each with one word in BRAID_TRANSPORT
	GlooPeer = []string{gloo}
	MPIPeer  = []string{mpiDefault, mpiRing}
)

// A runner takes one turn, and leaves none of its processes running.
type runner func(ctx context.Context, c *cluster.Cluster, t turn) error

type contender struct {
	name, about string
	run         runner
	variant     variant
	interleaved bool
	missing     error    // why it cannot run here
	failure     error    // why a turn failed; it then takes no more, and shows no figures
	series      []series // one for each size
	switches    tally
	traffic     traffic
	longLink    traffic
}

func (c *contender) standing() bool { return c.missing == nil && c.failure == nil }

func standing(contenders []*contender) []*contender {
	return slices.DeleteFunc(slices.Clone(contenders), func(c *contender) bool { return !c.standing() })
}

// A variant is how Braid's ranks differ from those that do the plain thing.
type variant struct {
	flags        []string // of Rank
	python       *peer    // its program runs instead
	hook         string   // that ddp_rank.py registers
	socketBuffer string   // to ask for, at ranks and switches
}
