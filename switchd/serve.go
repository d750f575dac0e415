package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/text/quantity"
	"github.com/braid-collectives/braid/switchd/internal/web"
	"github.com/braid-collectives/braid/switchd/server"
)

// drainLimit is longer than a silent rank's lease, so it only ends a wait that would not end by itself.
const drainLimit = 3 * time.Second

type serveCommand struct {
	Listen       string   `required:"" placeholder:"ADDR:PORT" help:"Address to serve, by UDP and TCP. Port 0 picks a free one; no ADDR means every interface."`
	Name         string   `help:"What ranks call this switch in their logs (default: the host's name)."`
	Peer         []string `placeholder:"ADDR:PORT" help:"A neighbouring switch; repeat it for each. Naming a link at one end is enough."`
	TopologyFile string   `and:"topology" placeholder:"FILE" help:"Take peers from this topology, in which --name is this switch. It is read again when it changes, and on SIGHUP."`
	Topology     string   `placeholder:"NAME" help:"Which of the file's topologies (default: the one that has this switch)."`
	SwitchMap    string   `and:"topology" placeholder:"FILE" help:"The switches of the topology that run switchd, in lines of NAME ADDR:PORT."`
	Policy       string   `default:"adaptive" enum:"adaptive,static" help:"adaptive sends each packet by the least loaded path; static keeps to default paths."`
	KeyFile      string   `xor:"trust" placeholder:"FILE" help:"The secret shared with the ranks: at least 16 bytes."`
	Insecure     bool     `xor:"trust" help:"Serve beyond loopback with no key."`
	Tenants      string   `placeholder:"DIR" help:"Tenants' keys, in files TENANT.key or TENANT.ANYTHING.key. It is read again when it changes."`
	Encrypt      bool     `help:"Encrypt every hop. All ranks and peers must too."`
	MaxJobs      int      `default:"256" help:"Most jobs of one tenant."`
	MaxRanks     int      `default:"131072" help:"Most ranks in all jobs of one tenant."`
	MaxJoinRate  int      `default:"100" help:"Most jobs that one tenant may begin in a second."`
	QoS          string   `name:"qos" placeholder:"FILE" help:"A policy of service levels and lanes, or an opensm.conf. It is read again when it changes."`
	Memory       size     `default:"256MiB" help:"Most memory for slots, packets and the state of jobs, above a floor of 48 MiB and 28 for each further shard."`
	Shards       int      `placeholder:"N" help:"Cores to use, up to 16 (default: all). A job keeps to one until that is half busy."`
	Spread       bool     `help:"Make every job use all shards from its start."`
	QPs          uint8    `name:"qps" default:"4" placeholder:"N" help:"Source ports to send to each rank and peer from, up to 32; 0 keeps to the listening port."`
	XDP          []string `name:"xdp" placeholder:"IFACE" help:"Move Braid's packets on these interfaces through AF_XDP. It needs privilege, and is for real NICs."`
	Fanout       bool     `help:"Have the kernel copy results. It needs privilege, and the copies pass round the firewall, NAT and marking."`
	Disable      string   `placeholder:"LIST" help:"Fast paths to turn off, out of simd,gso,gro,splice,fanout,ebpf."`
	SocketBuffer size     `default:"8MiB" help:"Socket buffer to ask the kernel for."`
	HTTP         string   `name:"http" placeholder:"ADDR:PORT" help:"Serve the status page, /metrics and /healthz here, to anyone who can reach it (default: no HTTP)."`
	Log          string   `default:"info" help:"One of error, warn, info, debug."`
}

type size int64

func (s *size) UnmarshalText(text []byte) error {
	n, err := quantity.ParseBytes(string(text))
	*s = size(n)
	return err
}

// Validate refuses values that would be taken for something other than was meant.
func (f *serveCommand) Validate() error {
	if min(f.MaxJobs, f.MaxRanks, f.MaxJoinRate) == 0 {
		return errors.New("--max-jobs, --max-ranks and --max-join-rate are at least 1: for no limit, give a large number")
	}
	if f.Memory > 0 && f.Memory <= 4096 {
		return fmt.Errorf("--memory: %d bytes are too few to be of use: give a unit, as in %[1]dMiB, or 0 to merge nothing", f.Memory)
	}
	return nil
}

// Run serves until stopped, and then moves the jobs off.
func (f *serveCommand) Run(stopped context.Context) error {
	log, err := setting.Logger(f.Log)
	if err != nil {
		return fmt.Errorf("--log: %w", err)
	}
	follower, peers, err := newFollower(f, log)
	if err != nil {
		return err
	}
	s, err := server.Listen(server.Config{
		Listen: f.Listen, Name: f.Name, Peers: peers, Policy: f.Policy, KeyFile: f.KeyFile, Insecure: f.Insecure, Disable: f.Disable,
		Memory:       max(int64(f.Memory), 1), // to the server, 0 means the default
		QPs:          cmp.Or(int(f.QPs), -1),
		OwnsHeap:     true,
		SocketBuffer: int(f.SocketBuffer), Logger: log, Shards: f.Shards, Spread: f.Spread, XDP: f.XDP, Fanout: f.Fanout,
		QoSFile: f.QoS, TenantDir: f.Tenants, Encrypt: f.Encrypt, MaxJobs: f.MaxJobs, MaxRanks: f.MaxRanks, MaxJoinRate: f.MaxJoinRate,
	})
	if err != nil {
		return err
	}
	if f.HTTP != "" {
		site, err := web.Listen(f.HTTP, s.Status, log)
		if err != nil {
			return errors.Join(fmt.Errorf("--http: %w", err), s.Close())
		}
		defer site.Close()
		log.Info("serving HTTP", "address", site.Addr())
	}
	if follower != nil {
		follower.start(stopped, s)
	}
	fmt.Println("listening on", s.Addr())

	<-stopped.Done()
	ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	if s.Drain(ctx) != nil {
		log.Warn("some jobs have not moved off; they will find the switch gone")
	}
	st := s.Stats()
	log.Info("stopped", "partials", st.Partials, "merged", st.Merged, "declined", st.Declined, "evicted", st.Evicted, "results", st.Results,
		"diverted", st.Diverted, "detoured", st.Detoured, "link_failures", st.LinkFailures,
		"resent", st.Resent, "cloned", st.Cloned, "peak_slot_bytes", st.PeakSlotBytes, "dropped", st.Dropped)
	return s.Close()
}
