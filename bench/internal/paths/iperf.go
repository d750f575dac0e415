package paths

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// withIperf fills leaf0's links to some spines for as long as use runs. It is an error if the traffic
// ends sooner.
func (s *stage) withIperf(ctx context.Context, flags string, spines []int, use func() error) error {
	var running []*child.Process
	defer func() { cluster.KillAll(running) }()
	for _, i := range spines {
		spine := s.net.Spines[i]
		server, err := s.startIperf(ctx, spine, "Server listening", "--server --one-off --bind "+spine.Addr.String())
		if err != nil {
			return err
		}
		running = append(running, server)
		// The limit is a day, the longest that iperf3 takes; its first report shows that traffic flows.
		client, err := s.startIperf(ctx, s.net.Leaves[0], "bits/sec", fmt.Sprintf("%s --time 86400 --client %v", flags, spine.Addr))
		if err != nil {
			return err
		}
		running = append(running, client)
	}
	err := use()
	for _, p := range running {
		err = errors.Join(err, p.Running())
	}
	return err
}

// startIperf returns once iperf3 has printed a line that contains ready.
func (s *stage) startIperf(ctx context.Context, node *testnet.Node, ready, flags string) (*child.Process, error) {
	p, _, err := s.cluster.StartReady(ctx, "iperf3 in "+node.Name, node.Command("iperf3", strings.Fields("--forceflush "+flags)...), ready)
	return p, err
}
