package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// enlist returns the contenders that the flags ask for, in the order of the report. Their programs go in dir.
func (o Options) enlist(ctx context.Context, dir string) []*contender {
	e := entrants{
		lineup: o.lineup(), sizes: len(o.Sizes), switchd: switchd{o.Switchd, o.SwitchdFlags},
		workshop: workshop{peers: o.Peers, dir: dir, training: o.Collective == ddp},
	}
	if o.Network == oneHost {
		e.addOnHost(ctx)
		return e.all
	}
	if o.inPyTorch() && (slices.ContainsFunc(plain, e.wants) || e.wantsAnyCode()) {
		p, err := e.workshop.pyTorch(ctx, "braid")
		e.python, e.noPython = &p, err
	}
	loss := o.Loss
	if o.layout().isLong() {
		loss = 0 // there every contender has a lossy twin
	}
	e.addSwitched(loss)
	e.addVariants(o.Piece)
	e.addDirect()
	e.addCodes(ctx)
	e.addPreloaded(ctx, o.Preload)
	e.addPeers(ctx, o.PerHost > 1)
	if o.Firewall {
		firewall(e.all)
	}
	return o.withTwins(e.all)
}

// entrants turn the words of a lineup into contenders. Each add method passes over those that are not wanted.
type entrants struct {
	lineup
	sizes    int
	switchd  switchd
	workshop workshop
	python   *peer // the program of Braid's ranks, if that is not a Rank
	noPython error
	all      []*contender
}

func (e *entrants) enter(c contender) {
	c.series = make([]series, e.sizes)
	e.all = append(e.all, &c)
}

func (e *entrants) enterSwitched(name, about string, via conditions, v variant) {
	v.python = e.python
	e.enter(contender{name: name, about: about, run: e.switchd.through(via), variant: v, missing: e.noPython, switches: tally{}})
}

func (e *entrants) enterDirect(name, about, transport string, v variant) {
	v.python = e.python
	e.enter(contender{name: name, about: about, run: braidRunner(cluster.Access{Transport: transport}), variant: v, missing: e.noPython})
}

func withFlags(flags ...string) variant { return variant{flags: flags} }

func (e *entrants) addSwitched(loss float64) {
	if e.wants("braid") {
		e.enterSwitched(braid, "through a switchd in every switch", conditions{}, variant{})
	}
	if loss > 0 {
		e.enterSwitched(braidLossy, fmt.Sprintf("the same, losing %v%% at every switchd and every rank", loss), conditions{loss: loss}, variant{})
	}
	if e.wants("switched") {
		e.enterSwitched(braidSwitched, "with all data through switchd", conditions{transport: "switch"}, variant{})
	}
	if e.wants("streamed") {
		e.enterSwitched(braidStreamed, "with all data through switchd, by TCP", conditions{transport: "stream"}, variant{})
	}
}

func (e *entrants) addVariants(pieceSize option.Size) {
	pieces, piece := fmt.Sprintf("the tensor in pieces of %v, ", pieceSize), fmt.Sprint("--piece=", int64(pieceSize)/4)
	for _, v := range []struct {
		word, name, about string
		variant           variant
	}{
		{"bfloat16", braidBFloat16, "as many bytes of bfloat16", withFlags("--bfloat16")},
		{"reproducible", braidReproducible, "with order-independent sums", withFlags("--reproducible")},
		{"encrypted", braidEncrypted, "with every hop encrypted", withFlags(encryptFlag)},
		{"fused", braidFused, pieces + "through a Fuser", withFlags(piece, "--mode="+string(workload.Fused))},
		{"unfused", braidAsync, pieces + "all started before any is awaited", withFlags(piece, "--mode="+string(workload.Async))},
		{"unfused", braidOneByOne, pieces + "each awaited before the next", withFlags(piece)},
	} {
		if e.wants(v.word) {
			e.enterSwitched(v.name, v.about, conditions{}, v.variant)
		}
	}
}

func (e *entrants) addDirect() {
	if e.wants("direct") {
		e.enterDirect(braidDirect, "no switchd", "", variant{})
	}
	if e.wants("udp") {
		e.enterDirect(braidUDP, "no switchd, and UDP between ranks", "direct", variant{})
	}
	if e.wants("tcp") {
		e.enterDirect(braidTCP, "no switchd, and TCP between ranks", "tcp", variant{})
	}
}

// addCodes adds those that compress.
func (e *entrants) addCodes(ctx context.Context) {
	about := "rounding at random"
	if e.python != nil {
		about = "with error feedback"
	}
	for _, code := range codes {
		v := variant{flags: []string{"--compress=" + code}, hook: code}
		if e.wants(code) {
			e.enterSwitched(withCode(braid, code), "through switchd, "+about, conditions{}, v)
		}
		if e.wants(code + directly) {
			e.enterDirect(withCode(braidDirect, code), "no switchd, "+about, "", v)
		}
	}
	for _, h := range glooHooks {
		if e.wants(h.flag) {
			p, err := e.workshop.pyTorch(ctx, "gloo")
			e.enter(contender{name: h.name, about: p.version + ", " + h.about, run: p.runGloo, variant: variant{hook: h.flag}, missing: err})
		}
	}
}

func (e *entrants) addPreloaded(ctx context.Context, preload Preload) {
	if !e.wants("preload") {
		return
	}
	p, err := e.workshop.mpi(ctx)
	library, errLibrary := preload.find()
	e.enter(contender{
		name: braidPreloaded, about: "the program of " + mpiDefault + ", with libbraid-mpi.so and switchd",
		run: e.switchd.preloaded(p, library), missing: errors.Join(err, errLibrary), switches: tally{},
	})
}

func (e *entrants) addPeers(ctx context.Context, shareHosts bool) {
	if e.wants("gloo") {
		p, err := e.workshop.pyTorch(ctx, "gloo")
		e.enter(contender{name: gloo, about: p.version, run: p.runGloo, missing: err})
	}
	if e.wants("mpi") && !e.workshop.training {
		p, err := e.workshop.mpi(ctx)
		about := p.version + ", TCP"
		if shareHosts {
			about += ", even inside a host, and unaware of hosts"
		}
		e.enter(contender{name: mpiDefault, about: about, run: p.mpiRunner(""), missing: err})
		e.enter(contender{name: mpiRing, about: about, run: p.mpiRunner(mpiRingFlags), missing: err})
	}
}

// addOnHost leaves Gloo out, which has no shared memory.
func (e *entrants) addOnHost(ctx context.Context) {
	if e.wants("braid") {
		e.enterDirect(braid, "shared memory", "shm,direct", variant{})
	}
	if e.wants("direct") {
		e.enterDirect(braidDirect, "UDP on loopback", "direct", variant{})
	}
	if e.wants("mpi") {
		p, err := e.workshop.mpi(ctx)
		about := p.version + ", btl sm"
		e.enter(contender{name: mpiDefault, about: about, run: p.mpiHostRunner(""), missing: err})
		e.enter(contender{name: mpiRing, about: about, run: p.mpiHostRunner(mpiRingFlags), missing: err})
		e.enter(contender{name: mpiTwoCopies, about: about + " without process_vm_readv", run: p.mpiHostRunner(mpiTwoCopiesFlag), missing: err})
	}
}
