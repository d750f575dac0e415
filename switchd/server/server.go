// Package server is Braid's switch, for programs that embed one. The switchd command is a thin shell round it.
//
// A switch needs no configuration for a job, and serves many at once. It may be closed or killed at any
// time: jobs that have joined go on without it, and return when it is back.
package server

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/site/keyfile"
	"github.com/braid-collectives/braid/internal/site/qosfile"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

// Server is a running switch. Its methods may be called from any goroutine.
type Server struct {
	datapath datapath
	addr     netip.AddrPort
	open     bool // to other machines
	memory   int64
	peers    peerList
	tenants  *tenants
	policy   *policy
	watcher  watcher
	closing  sync.Once
}

// Listen starts a switch. It is serving when Listen returns.
func Listen(cfg Config) (*Server, error) {
	off, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	key, err := keyfile.Choose(cfg.KeyFile, cfg.Insecure)
	if err != nil {
		return nil, err
	}
	s := &Server{open: cfg.KeyFile != "" || cfg.Insecure, memory: cfg.Memory, policy: &policy{path: cfg.QoSFile, log: cfg.Logger}}
	if s.tenants, err = readTenants(cfg, key); err != nil {
		return nil, err
	}
	if s.policy.inUse, err = qosfile.Load(cfg.QoSFile); err != nil {
		return nil, err
	}
	sockets, err := bindPair(cfg, off, s.tenants)
	if err != nil {
		return nil, err
	}
	s.addr = sockets.UDP.Addr()
	s.peers = peerList{local: s.addr.Addr(), open: s.open}
	var peers []netip.AddrPort
	if err := s.peers.set(cfg.Peers, func(addrs []netip.AddrPort) { peers = addrs }); err != nil {
		sockets.Close()
		return nil, err
	}
	host, _ := os.Hostname()
	s.datapath.makeShards(cfg.Shards, relay.Config{
		Name: cmp.Or(cfg.Name, host), Key: key, Memory: cfg.Memory, Scalar: off.SIMD, Spread: cfg.Spread, Collect: collector(cfg),
		Peers: peers, Static: cfg.Policy == "static", Buffer: sockets.UDP.Buffer(), Reports: true, Overflows: sockets.UDP.Overflows, Random: setting.Random(), Log: cfg.Logger,
		NIC: udp.ListNICs().Towards, QPs: cfg.QPs, Encrypt: cfg.Encrypt, Limits: job.Limits{Jobs: cfg.MaxJobs, Ranks: cfg.MaxRanks, JoinRate: cfg.MaxJoinRate},
	})
	for _, sh := range s.datapath.shards {
		sh.machine.SetTenants(0, s.tenants.keys)
		sh.machine.SetPolicy(0, s.policy.inUse)
	}
	if err := s.datapath.start(cfg, off, sockets); err != nil {
		return nil, err
	}
	s.watcher.watch(cfg.Logger, "going on without a peer for now", s.followPeers)
	if cfg.TenantDir != "" {
		s.watcher.watch(cfg.Logger, "keeping the keys that were in use", s.ReloadTenants)
	}
	if cfg.QoSFile != "" {
		s.watcher.watch(cfg.Logger, "keeping the policy that was in use", func() error { return s.reloadPolicy(true) })
	}
	return s, nil
}

func bind(cfg Config, open bool, off setting.Disabled) (*udp.Conn, error) {
	e, err := udp.Resolve(context.Background(), cmp.Or(cfg.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	if !open && !e.Loopback() {
		return nil, fmt.Errorf("%s is not a loopback address, and there is no key: give --key-file, or --insecure on a network that you trust", cfg.Listen)
	}
	return udp.Listen(e.Bind(open), udp.Options{Buffer: cfg.SocketBuffer, NoGSO: off.GSO, NoGRO: off.GRO, Sources: hop.SourcesFor(cfg.QPs), Log: cfg.Logger})
}

// Addr is the address that the Server listens on.
func (s *Server) Addr() netip.AddrPort { return s.addr }

// Drain tells its ranks to move off and its peers to route round it. It returns when they have, or with the
// context's error. Closing after that spares jobs the half second in which they find a switch dead.
func (s *Server) Drain(ctx context.Context) error {
	s.datapath.each(func(now packet.Time, m *relay.Switch) { m.Drain(now) })
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for !s.drained() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
	}
	return nil
}

func (s *Server) drained() bool {
	all := true
	s.datapath.each(func(now packet.Time, m *relay.Switch) { all = all && m.Drained(now) })
	return all
}

// Close stops the Server at once, and frees its port and memory. It may be called again.
func (s *Server) Close() (err error) {
	s.closing.Do(func() {
		s.watcher.stop()
		err = s.datapath.stop()
	})
	return err
}
