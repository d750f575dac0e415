package compare

import (
	"context"
	"fmt"
	"slices"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/workload"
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

// variants are the --contenders that are Braid through switchd, doing something else than the peers do.
var variants = []string{"bfloat16", "reproducible", "encrypted", "fused", "unfused"}

// plain are the --contenders that are Braid doing what the peers do.
var plain = []string{"braid", "switched", "streamed", "direct", "udp", "tcp"}

func (o Options) usesSwitchd() bool {
	return o.Network != oneHost && (o.wants("braid") || o.wants("preload") || o.wants("switched") || o.wants("streamed") || o.wantsCode("") || slices.ContainsFunc(variants, o.wants))
}

func (o Options) enlist(ctx context.Context, dir string) (contenders []*contender) {
	var python *peer
	var noPython error
	if o.inPyTorch() && (slices.ContainsFunc(plain, o.wants) || o.wantsAnyCode()) {
		p, err := o.preparePyTorch(ctx, dir, "braid")
		python, noPython = &p, err
	}
	add := func(name, about string, run runner, missing error) {
		contenders = append(contenders, &contender{
			name: name, about: about, run: run, variant: variant{python: python}, missing: missing, series: make([]series, len(o.Sizes)),
		})
	}
	if o.Network == oneHost {
		o.enlistOnHost(ctx, dir, add)
		return contenders
	}
	addSwitched := func(wanted bool, name, about string, via conditions, flags ...string) {
		if wanted {
			add(name, about, nil, noPython)
			c := contenders[len(contenders)-1]
			c.switches, c.variant.flags = tally{}, flags
			c.run = o.throughSwitchd(via)
		}
	}
	pieces, piece := fmt.Sprintf("the tensor in pieces of %v, ", o.Piece), fmt.Sprint("--piece=", int64(o.Piece)/4)
	addSwitched(o.wants("braid"), braid, "through a switchd in every switch", conditions{})
	addSwitched(o.Loss > 0 && !o.isLong(), braidLossy, fmt.Sprintf("the same, losing %v%% at every switchd and every rank", o.Loss), conditions{loss: o.Loss})
	addSwitched(o.wants("switched"), braidSwitched, "with all data through switchd", conditions{transport: "switch"})
	addSwitched(o.wants("streamed"), braidStreamed, "with all data through switchd, by TCP", conditions{transport: "stream"})
	addSwitched(o.wants("bfloat16"), braidBFloat16, "as many bytes of bfloat16", conditions{}, "--bfloat16")
	addSwitched(o.wants("reproducible"), braidReproducible, "with order-independent sums", conditions{}, "--reproducible")
	addSwitched(o.wants("encrypted"), braidEncrypted, "with every hop encrypted", conditions{}, encryptFlag)
	addSwitched(o.wants("fused"), braidFused, pieces+"through a Fuser", conditions{}, piece, "--mode="+string(workload.Fused))
	addSwitched(o.wants("unfused"), braidAsync, pieces+"all started before any is awaited", conditions{}, piece, "--mode="+string(workload.Async))
	addSwitched(o.wants("unfused"), braidOneByOne, pieces+"each awaited before the next", conditions{}, piece)
	if o.wants("direct") {
		add(braidDirect, "no switchd", braidRunner(cluster.Access{}), noPython)
	}
	if o.wants("udp") {
		add(braidUDP, "no switchd, and UDP between ranks", braidRunner(cluster.Access{Transport: "direct"}), noPython)
	}
	if o.wants("tcp") {
		add(braidTCP, "no switchd, and TCP between ranks", braidRunner(cluster.Access{Transport: "tcp"}), noPython)
	}
	contenders = append(contenders, o.enlistCodes(ctx, dir, python, noPython)...)
	if o.wants("preload") {
		contenders = append(contenders, o.enlistPreloaded(ctx, dir))
	}
	o.enlistPeers(ctx, dir, add)
	if o.Firewall {
		firewall(contenders)
	}
	return o.withTwins(contenders)
}

func (o Options) enlistPeers(ctx context.Context, dir string, add func(name, about string, run runner, missing error)) {
	if o.wants("gloo") {
		p, err := o.preparePyTorch(ctx, dir, "gloo")
		add(gloo, p.version, p.runGloo, err)
	}
	if o.wants("mpi") && o.Collective != ddp {
		p, err := prepareMPI(ctx, o.Peers, dir)
		about := p.version + ", TCP"
		if o.PerHost > 1 {
			about += ", even inside a host, and unaware of hosts"
		}
		add(mpiDefault, about, p.mpiRunner(""), err)
		add(mpiRing, about, p.mpiRunner(mpiRingFlags), err)
	}
}
