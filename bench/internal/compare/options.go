// Package compare times Braid, Gloo and Open MPI on the same links, by the same method, in one run.
package compare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cores"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// Options are the flags of a comparison.
type Options struct {
	Network      string         `default:"star" enum:"star,clos,wan,sites,host" help:"star, clos, wan or sites; or host, where ranks share memory."`
	Ranks        int            `default:"8" help:"Ranks in the job."`
	PerHost      int            `default:"1" help:"Ranks on each host of a network."`
	Interleaved  bool           `help:"Also run each contender with neighbouring ranks under different leaves, or on different hosts."`
	Topology     bool           `help:"Give Braid a topology file of the network."`
	NIC          bool           `name:"nic" help:"Count the bytes on the hosts' links, which must be shaped."`
	Collective   string         `default:"allreduce" enum:"allreduce,broadcast,allgather,reduce-scatter,ddp" help:"allreduce, broadcast, allgather or reduce-scatter; or ddp, a training step in PyTorch."`
	PyTorch      bool           `name:"pytorch" help:"Call Braid from Python, by the program that calls Gloo."`
	Leaves       int            `default:"2" help:"Leaves of a clos."`
	Spines       int            `default:"4" help:"Spines of a clos."`
	Rate         string         `placeholder:"RATE" help:"Of every link, or none (default: 250mbit on a star, 200mbit on a clos, 400mbit on a wan, 1gbit inside sites)."`
	MTU          int            `default:"1500" help:"Of every link."`
	Loss         float64        `placeholder:"PERCENT" help:"Also run Braid with this UDP loss at every switchd and every rank. On wan and sites: also run every contender with this loss of UDP and TCP."`
	StockBuffers bool           `help:"Also run Braid with the socket buffers of an untuned kernel, 212,992 bytes."`
	Firewall     bool           `help:"In Braid's turns, have every host drop UDP and incoming TCP. The peers run with no firewall."`
	Contenders   []string       `default:"braid,direct,gloo,mpi" enum:"braid,direct,gloo,mpi,preload,switched,streamed,udp,tcp,bfloat16,reproducible,encrypted,fused,unfused,bf16,int8,int4,bf16-direct,int8-direct,int4-direct,gloo-bf16,gloo-powersgd" help:"Who runs: also udp and tcp, which are Braid over that alone; and switched, streamed, bfloat16, reproducible, encrypted, fused and unfused, which are Braid through switchd. bf16, int8 and int4 are its codes, and int8-direct and so on the same with no switchd; gloo-bf16 and gloo-powersgd are hooks for ddp. preload is mpi with libbraid-mpi.so."`
	Piece        option.Size    `default:"4K" help:"Size of the pieces that fused and unfused cut the tensor into."`
	Sizes        []option.Size  `kong:"-"` // all that Ranges names
	Ranges       []option.Range `name:"sizes" default:"8,1M,16M" help:"Sizes of the float32 tensor, or ranges such as 8..64M."`
	Factor       int            `short:"f" default:"2" help:"A range of sizes has its ends, and every power of this between them."`
	Rounds       int            `default:"3" help:"How often each contender gets its turn."`
	Iters        int            `short:"n" default:"3" help:"Timed iterations of each size in a turn."`
	MostIters    int            `placeholder:"N" help:"Give small sizes more than -n iterations: as many as move 16 MiB, up to N."`
	Warmup       int            `short:"w" default:"1" help:"Untimed iterations of each size before those, for every contender."`
	Batch        int            `short:"m" default:"100" help:"Most operations, back to back, in an iteration; fewer once they exceed 4 MiB."`
	JSON         string         `name:"json" placeholder:"FILE" help:"Also write everything that was measured to this file."`
	Timeout      time.Duration  `default:"10m" help:"Longest that one turn may take."`
	Peers        string         `env:"BRAID_PEERS" default:".peers" placeholder:"DIR" help:"Where install-peers.sh put Gloo and Open MPI; otherwise .peers."`
	Switchd      string         `placeholder:"PATH" help:"The switchd program (default: the one beside this one)."`
	SwitchdFlags string         `placeholder:"FLAGS" help:"More flags for every switchd, split at spaces: --switchd-flags='--disable gso'."`
	Preload
	Distance
	Pinning

	plan cores.Plan // what Pinning comes to on this machine
}

func (o Options) usesSwitchd() bool { return o.Network != oneHost && o.lineup().wantsSwitchd() }

// Switchds is the most that run in a turn.
func (o Options) Switchds() int {
	if !o.usesSwitchd() {
		return 0
	}
	config := o.layout().network()
	return config.Leaves + config.Spines
}

func (o Options) check() error {
	who, net := o.lineup(), o.layout()
	err := cmp.Or(
		option.Between("--ranks", o.Ranks, 2, 254), option.Between("--leaves", o.Leaves, 1, 254),
		option.Between("--spines", o.Spines, 1, 254), option.Between("--loss", o.Loss, 0, 50),
		option.Between("--rounds", o.Rounds, 1, 1000), option.Between("-n", o.Iters, 1, 100_000),
		option.Between("-w", o.Warmup, 0, 100_000), option.Between("-m", o.Batch, 1, 100_000),
		option.Between("--most-iters", cmp.Or(o.MostIters, o.Iters), o.Iters, 100_000),
		option.Between("--per-host", o.PerHost, 1, o.Ranks),
		option.Between("--timeout", o.Timeout, time.Second, 24*time.Hour), o.checkFirewall(), o.checkPreload(), net.checkDistance(), o.checkCodes())
	switch {
	case err != nil:
		return err
	case len(o.Sizes) == 0 || len(o.Contenders) == 0:
		return errors.New("--sizes and --contenders cannot be empty")
	case o.Ranks%o.PerHost != 0:
		return fmt.Errorf("%d ranks do not divide evenly into hosts of %d", o.Ranks, o.PerHost)
	case o.Network == "clos" && net.hosts()%o.Leaves != 0:
		return fmt.Errorf("%d hosts do not divide evenly among %d leaves", net.hosts(), o.Leaves)
	case o.Network == oneHost && (o.PerHost > 1 || o.Interleaved || o.Topology || o.NIC || o.Collective == ddp || who.needsLinks()):
		return errors.New("--network host has no links or switches, and takes only --contenders braid, direct and mpi, on a collective")
	case strings.TrimSpace(o.SwitchdFlags) != "" && !o.usesSwitchd():
		return errors.New("--switchd-flags has no effect: none of the contenders runs switchd")
	case o.Topology && o.Network == sites:
		return errors.New("--topology has no effect on --network sites, where ranks go by round trips")
	case o.NIC && o.Rate == testnet.Unshaped:
		return errors.New("--nic needs shaped links")
	case o.Collective == ddp && who.wantsVariant():
		return errors.New("--collective ddp is for --contenders braid, switched, streamed, direct, udp, tcp, gloo and those that compress")
	case o.PyTorch && o.Collective != ddp && (o.Network == oneHost || who.wantsAnyCode() || who.wantsVariant()):
		return errors.New("--pytorch needs a network, and is for --contenders braid, switched, streamed, direct, udp, tcp, gloo and mpi")
	case who.inPieces() && o.Collective != workload.AllReduce:
		return errors.New("--contenders fused and unfused are for --collective allreduce")
	case (o.Loss > 0 || o.StockBuffers) && o.Network == oneHost:
		return errors.New("--loss and --stock-buffers apply to links, and --network host has none")
	case o.Loss > 0 && !net.isLong() && !who.wants("braid"):
		return errors.New("--loss applies to Braid through switchd, so --contenders must include braid")
	}
	for _, size := range o.Sizes {
		if _, err := size.Floats("--sizes"); err != nil {
			return err
		}
		if err := option.Between("--sizes", size, 4, 4<<30); err != nil { // MPI counts in an int
			return err
		}
		if err := o.checkDivisible(size); err != nil {
			return err
		}
	}
	return cmp.Or(net.network().Validate(), workload.CheckFits(int64(slices.Max(o.Sizes)), int64(o.Ranks)))
}
