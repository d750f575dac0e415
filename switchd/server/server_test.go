package server_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
)

const patience = 40 * time.Second // only a hang takes this long

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	s, err := server.Listen(server.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Addr().Addr()) // s.Addr() is the ranks' BRAID_SWITCH

	if err := errors.Join(s.Drain(context.Background()), s.Close()); err != nil {
		log.Fatal(err)
	}
	// Output: 127.0.0.1
}

func listen(t *testing.T, cfg server.Config) *server.Server {
	s, err := server.Listen(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// attach joins a job of one rank through the switch.
func attach(t *testing.T, s *server.Server, job string) *allreduce.Group {
	g, err := allreduce.Join(t.Context(), allreduce.Config{
		WorldSize: 1, Job: job, Switch: s.Addr().String(), Timeout: patience, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, g.Close()) })
	return g
}

func busy(t *testing.T) (*server.Server, *allreduce.Group) {
	s := listen(t, server.Config{})
	g := attach(t, s, "first")
	require.Eventually(t, func() bool { return g.Stats().Switches == 1 }, patience, time.Millisecond)
	require.Equal(t, 1, s.Stats().Jobs)
	return s, g
}

func TestBadConfig(t *testing.T) {
	short := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(short, []byte("short\n"), 0o600))
	for want, cfg := range map[string]server.Config{
		"not host:port":          {Listen: "7400"},
		"there is no key":        {Listen: ":0"},
		"address already in use": {Listen: listen(t, server.Config{}).Addr().String()},
		"holds 5 bytes":          {KeyFile: short},
		"no such file":           {KeyFile: short + ".absent"},
		"negative":               {Memory: -1},
		`"tso" is not one of`:    {Disable: "tso"},
		"from 1 to 16":           {Shards: 17},
		"at most 32":             {QPs: 33},
		"needs eBPF":             {XDP: []string{"eth0"}, Disable: "ebpf"},
		"at least 64K":           {SocketBuffer: 100},
	} {
		_, err := server.Listen(cfg)
		require.ErrorContains(t, err, want)
	}
}

func TestDrainMovesJobsOffAndTakesNoMore(t *testing.T) {
	s, g := busy(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, s.Drain(ctx))
	require.Zero(t, g.Stats().Switches)
	require.NoError(t, g.Barrier(ctx))
	require.NoError(t, attach(t, s, "second").Barrier(ctx))
	require.Zero(t, s.Stats().Jobs)
}

func TestCloseLeavesNothingToDrain(t *testing.T) {
	s, _ := busy(t)
	require.NoError(t, s.Close())
	require.Equal(t, [2]int{}, [2]int{s.Stats().Jobs, s.Stats().Ranks})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, s.Drain(ctx))

	freed, err := net.ListenPacket("udp", s.Addr().String())
	require.NoError(t, err)
	require.NoError(t, freed.Close())
}
