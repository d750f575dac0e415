package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/stream"
	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/switchd/internal/dispatch"
	"github.com/braid-collectives/braid/switchd/internal/fanout"
	"github.com/braid-collectives/braid/switchd/internal/xdp"
	"github.com/braid-collectives/braid/wire"
)

// datapath is the shards, and what feeds them.
type datapath struct {
	shards   []*shard
	exchange dispatch.Exchange
	fanout   *fanout.Fanout // nil where the kernel does not copy results
}

// A shard has a socket, a goroutine and a lock of its own.
type shard struct {
	machine *relay.Switch
	out     *packet.Outbox
	// These are the loop's once it has started.
	conn     *udp.Conn
	carriers []loop.Carrier
	streams  *stream.Carrier

	loop   *loop.Loop
	closed bool // guarded by the loop
}

func (d *datapath) makeShards(n int, cfg relay.Config) {
	outs := make([]*packet.Outbox, n)
	for i := range outs {
		outs[i] = packet.NewOutbox()
	}
	for i, m := range relay.NewShards(cfg, outs) {
		d.shards = append(d.shards, &shard{machine: m, out: outs[i]})
	}
}

// start owns the sockets, even if it fails.
func (d *datapath) start(cfg Config, off setting.Disabled, sockets tcp.Pair) error {
	first := d.shards[0]
	first.conn, first.carriers = sockets.UDP, carriers(sockets)
	if sockets.TCP != nil {
		sockets.TCP.Fits = first.machine.FitConnections
	}
	d.openStreams(cfg.Logger, off, sockets.TCP)
	steering, err := d.connect(cfg, off)
	if sockets.TCP != nil {
		d.exchange.SendByFirst(tcp.Tunnelled, sockets.TCP)
	}
	if err == nil && cfg.Fanout && !off.Fanout && !off.EBPF {
		err = d.openFanout(cfg.Logger)
	}
	if err != nil {
		return errors.Join(err, d.stop())
	}
	gso, gro := first.conn.Offloads()
	cfg.Logger.Info("listening", "address", first.conn.Addr(), "keyed", cfg.KeyFile != "", "gso", gso, "gro", gro, "buffer", first.conn.Buffer(),
		"shards", len(d.shards), "steering", steering, "fanout", d.fanout != nil)
	origin := time.Now() // shards keep one pace under a policy
	for i, sh := range d.shards {
		if err := sh.start(origin, d.exchange, i); err != nil {
			return errors.Join(err, d.stop())
		}
	}
	if len(d.shards) > 1 {
		first.loop.WhenCrowded(first.machine.Crowd)
	}
	return nil
}

func (sh *shard) start(origin time.Time, exchange dispatch.Exchange, i int) (err error) {
	conn, carriers, machine := sh.conn, sh.carriers, packet.Machine(sh.machine)
	sh.conn, sh.carriers = nil, nil
	if exchange != nil {
		machine, carriers = exchange[i], append(carriers, exchange[i])
	}
	if sh.loop, err = loop.StartFrom(origin, conn, sh.out, machine, carriers...); err == nil {
		sh.loop.Linger()
		sh.loop.TimeWakeups(sh.machine.Jitter().Woke)
		sh.loop.Attach(sh.streams)
	}
	return err
}

// openStreams gives each shard a carrier of frames. The first shard's listener, if there is one, serves them all.
func (d *datapath) openStreams(log *slog.Logger, off setting.Disabled, listener *tcp.Carrier) {
	all := make([]*stream.Carrier, len(d.shards))
	for i, sh := range d.shards {
		all[i] = stream.New(stream.Options{Accept: sh.machine.AcceptStream, Siblings: len(all) - 1, Lend: !off.Splice, Log: log})
		sh.streams = all[i]
		sh.machine.UseStreams(all[i].Sockets)
	}
	if listener != nil {
		listener.Streams = func(socket *net.TCPConn, key wire.Key) error { return stream.Serve(socket, key, all...) }
	}
}

// connect opens XDP and the further shards' sockets, and says how datagrams find their shard.
func (d *datapath) connect(cfg Config, off setting.Disabled) (steering string, err error) {
	first := d.shards[0]
	if len(cfg.XDP) > 0 {
		carrier, err := xdp.Open(cfg.XDP, first.conn.Addr(), cfg.Logger, first.conn.Ports()...)
		if err != nil {
			return "", err
		}
		first.carriers = append(first.carriers, carrier)
	}
	if len(d.shards) == 1 {
		return "none", nil
	}
	sockets, machines := []int{first.conn.FD()}, []packet.Machine{first.machine}
	for _, sh := range d.shards[1:] {
		if sh.conn, err = first.conn.Sibling(); err != nil {
			return "", fmt.Errorf("cannot share the port among shards, so give --shards 1: %w", err)
		}
		sockets, machines = append(sockets, sh.conn.FD()), append(machines, sh.machine)
	}
	d.exchange, err = dispatch.NewExchange(machines)
	return steerBest(sockets, off, cfg.Logger), err
}

func steerBest(sockets []int, off setting.Disabled, log *slog.Logger) string {
	if !off.EBPF {
		err := dispatch.EBPF(sockets)
		if err == nil {
			return "ebpf"
		}
		log.Debug("no steering by eBPF", "error", err)
	}
	if err := dispatch.Classic(sockets); err != nil {
		log.Warn("the kernel does not steer datagrams, so shards hand them to each other", "error", err)
		return "none"
	}
	return "classic"
}

// openFanout has the kernel copy results. That is never a default, since netfilter does not see the copies.
func (d *datapath) openFanout(log *slog.Logger) (err error) {
	d.fanout, err = fanout.Open(d.shards[0].conn.Addr(), len(d.shards), log)
	if err != nil {
		return fmt.Errorf("--fanout: %w", err)
	}
	for i, sh := range d.shards {
		sh.conn.CloneBy(d.fanout.Sender(i, sh.machine.Sent, sh.conn.Ports()...))
	}
	return nil
}

func (d *datapath) cloned() uint64 {
	if d.fanout == nil {
		return 0
	}
	return d.fanout.Cloned()
}

// each calls f with one shard at a time, from the first, unless they are closed.
func (d *datapath) each(f func(now packet.Time, m *relay.Switch)) {
	for _, sh := range d.shards {
		sh.do(f)
	}
}

func (sh *shard) do(f func(now packet.Time, m *relay.Switch)) {
	sh.loop.Do(func(now packet.Time) {
		if !sh.closed {
			f(now, sh.machine)
		}
	})
}

// stop ends as much as has been started.
func (d *datapath) stop() error {
	for _, sh := range d.shards {
		if sh.loop == nil && sh.streams != nil {
			sh.streams.Close() // or the listener would wait for it to open
		}
	}
	for _, sh := range d.shards {
		sh.stop()
	}
	if d.fanout != nil {
		d.fanout.Close()
	}
	return d.exchange.Close()
}

func (sh *shard) stop() {
	for _, c := range sh.carriers {
		c.Close()
	}
	if sh.conn != nil {
		sh.conn.Close()
	}
	if sh.loop != nil {
		sh.loop.Stop()
		sh.loop.Do(func(packet.Time) {
			sh.machine.Close()
			sh.closed = true
		})
	}
}
