package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/text/hostlist"
	"github.com/braid-collectives/braid/switchd/server"
)

const (
	lookEvery  = 250 * time.Millisecond
	retryEvery = 5 * time.Second // the cure may be a file that is not watched, or a name that resolves again
)

// A follower keeps a switch's peers to what a topology and a switch map say.
type follower struct {
	file, choice, switchMap string
	name                    string   // of this switch
	fixed                   []string // peers whatever the files say
	apply                   func(peers []string) error
	log                     *slog.Logger

	watched   []string
	read      snapshot // of the watched files, from just before they were read
	complaint string
	retryAt   time.Time
}

// newFollower returns the peers to start with, and no follower if the flags name no topology.
func newFollower(cmd *serveCommand, log *slog.Logger) (f *follower, peers []string, err error) {
	if cmd.TopologyFile == "" {
		if cmd.Topology != "" {
			err = errors.New("--topology needs --topology-file")
		}
		return nil, cmd.Peer, err
	}
	host, _ := os.Hostname()
	f = &follower{file: cmd.TopologyFile, choice: cmd.Topology, switchMap: cmd.SwitchMap, name: cmp.Or(cmd.Name, host), fixed: cmd.Peer, log: log}
	err = f.load(func(first []string) error { peers = first; return nil })
	return f, peers, err
}

// A snapshot has nil for a file that is missing.
type snapshot []os.FileInfo

func (f *follower) look() snapshot {
	var s snapshot
	for _, path := range append([]string{f.file, f.switchMap}, f.watched...) {
		info, _ := os.Stat(path)
		s = append(s, info)
	}
	return s
}

func (s snapshot) equal(other snapshot) bool {
	return slices.EqualFunc(s, other, func(a, b os.FileInfo) bool {
		return a == nil && b == nil || os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	})
}

// load reads the files, and hands over the peers' addresses if they are sound.
func (f *follower) load(apply func(peers []string) error) error {
	f.read = f.look()
	file, err := topology.Load(f.file)
	if err != nil {
		return err
	}
	m, err := topology.LoadSwitchMap(f.switchMap)
	if err != nil {
		return err
	}
	// A file that is new here is read once more, since it may have changed just after it was read.
	f.watched = slices.DeleteFunc(slices.Concat(file.Sources, m.Sources), func(path string) bool { return path == f.file || path == f.switchMap })
	t := file.Defining(f.name)
	if f.choice != "" {
		if t, err = file.Named(f.choice); err != nil {
			return err
		}
	}
	if err := file.Check(t); err != nil {
		return err
	}
	var peers []string
	switch u := t.Unit(f.name); {
	case u == nil && t.Kind != topology.Flat:
		return fmt.Errorf("%s has no %s named %q, which is this switch's --name", file.Path, t.Kind.Noun(), f.name)
	case m.Addresses(f.name) == nil:
		return fmt.Errorf("%s has no address for %q, which is this switch's --name", f.switchMap, f.name)
	case u != nil:
		peers = m.Peers(t, u)
		if strays := m.Strays(t); len(strays) > 0 {
			file.Warnings = append(file.Warnings, fmt.Sprintf("%s: the topology lacks %.200s", f.switchMap, hostlist.Fold(strays)))
		}
	}
	if err := apply(slices.Concat(f.fixed, m.Addresses(peers...))); err != nil {
		return fmt.Errorf("%s: %w", f.switchMap, err)
	}
	for _, warning := range file.Warnings {
		f.log.Warn(warning)
	}
	f.log.Info("topology loaded", "file", file.Path, "peers", hostlist.Fold(peers))
	return nil
}

func (f *follower) start(ctx context.Context, s *server.Server) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	f.apply = s.SetPeers
	go f.follow(ctx, hangups)
}

// follow reloads on a signal, and when the files have changed and then stood still: half a file may be a sound one.
func (f *follower) follow(ctx context.Context, signals <-chan os.Signal) {
	tick := time.NewTicker(lookEvery)
	defer tick.Stop()
	for last := f.read; ; {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			f.complaint = ""
			f.reload()
		case now := <-tick.C:
			seen := f.look()
			if seen.equal(last) && (!seen.equal(f.read) || f.complaint != "" && now.After(f.retryAt)) {
				f.reload()
			}
			last = seen
		}
	}
}

func (f *follower) reload() {
	err := f.load(f.apply)
	if err == nil {
		f.complaint = ""
		return
	}
	if err.Error() != f.complaint {
		f.log.Error("keeping the old topology", "why", err)
	}
	f.complaint, f.retryAt = err.Error(), time.Now().Add(retryEvery)
}
