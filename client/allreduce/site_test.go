package allreduce

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/switchd/server"
)

func setEnvironment(t *testing.T, assignments string) {
	for pair := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// logOfJoin joins a group of one, and returns what it logged at info and above.
func logOfJoin(t *testing.T, cfg Config) string {
	var log strings.Builder
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	g, err := Join(t.Context(), cfg)
	require.NoError(t, err)
	require.NoError(t, g.Close())
	return log.String()
}

func TestOurSettingsComeBeforeOtherLibraries(t *testing.T) {
	setEnvironment(t, "NCCL_IB_QPS_PER_CONNECTION=8 ACCL_IB_SPLIT_DATA_NUM=16 ACCL_IB_QPS_LOAD_BALANCE=0 BRAID_STATIC_QPS=0 NCCL_IB_TIMEOUT=22 NCCL_IB_SL=3")
	s, err := Config{DeadAfter: time.Minute}.settle(nil)
	require.NoError(t, err)
	require.Equal(t, []any{8, false, time.Minute}, []any{s.QPs, s.StaticQPs, s.DeadAfter})

	log := logOfJoin(t, Config{DeadAfter: time.Minute})
	require.Contains(t, log, "NCCL_IB_QPS_PER_CONNECTION stands in for BRAID_QPS")
	require.Contains(t, log, "NCCL_IB_SL stands in for BRAID_SERVICE_LEVEL")
	require.NotRegexp(t, "ACCL|NCCL_IB_T|WARN", log)
}

func TestOtherLibrariesNeverStopAJob(t *testing.T) {
	const all = "NCCL_DEBUG=x NCCL_SOCKET_IFNAME=absent NCCL_IB_QPS_PER_CONNECTION=0 NCCL_IB_SL=-1 NCCL_IB_TIMEOUT=soon NCCL_MIN_NCHANNELS=1e9"
	setEnvironment(t, all+" OMPI_MCA_btl=openib")
	log := logOfJoin(t, Config{})
	for _, pair := range strings.Fields(all)[1:] {
		name, _, _ := strings.Cut(pair, "=")
		require.Contains(t, log, "ignoring "+name)
	}
}

// joinAll joins a rank for each Config, which resolves names with the given function, and sums over them.
func joinAll(t *testing.T, resolver func(context.Context, string) (udp.Endpoint, error), configs ...Config) []*Group {
	groups, job := make([]*Group, len(configs)), fmt.Sprint(t.Name(), time.Now().UnixNano())
	var all sync.WaitGroup
	for i, cfg := range configs {
		cfg.Rank, cfg.WorldSize, cfg.Job, cfg.Timeout = i, len(configs), job, time.Minute
		s, err := cfg.settle(nil)
		require.NoError(t, err)
		s.lookUp = resolver
		all.Go(func() {
			plan, err := s.plan(t.Context(), nil)
			if err == nil {
				groups[i], err = s.join(t.Context(), plan, nil)
			}
			if assert.NoError(t, err) {
				t.Cleanup(func() { assert.NoError(t, groups[i].Close()) })
			}
		})
	}
	all.Wait()
	require.NotContains(t, groups, (*Group)(nil))
	sumAll(t, groups)
	return groups
}

func sumAll(t *testing.T, groups []*Group) {
	var all sync.WaitGroup
	for i, g := range groups {
		all.Go(func() {
			values := make([]int32, 300_000)
			values[len(values)-1] = 1 << i
			assert.NoError(t, Sum(t.Context(), g, values))
			assert.EqualValues(t, 1<<len(groups)-1, values[len(values)-1])
		})
	}
	all.Wait()
}

// lateName stands for a switch whose name resolves once ready says so. Nothing asks a name server.
func lateName(t *testing.T, ready func() bool) func(context.Context, string) (udp.Endpoint, error) {
	s, err := server.Listen(server.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return func(ctx context.Context, text string) (udp.Endpoint, error) {
		if text != "late:1" {
			return udp.Resolve(ctx, text)
		} else if !ready() {
			return udp.Endpoint{}, &net.DNSError{Err: "no such host", Name: "late", IsNotFound: true}
		}
		return udp.Resolve(ctx, s.Addr().String())
	}
}

func TestJoinWaitsForASwitchsName(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	cfg := Config{Switch: "late:1", Log: "error"}
	joinAll(t, lateName(t, func() bool { return tries.Add(1) > 4 }), cfg, cfg)
}

func TestASwitchWhoseNameResolvesAfterJoinIsUsed(t *testing.T) {
	t.Parallel()
	early, err := server.Listen(server.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, early.Close()) })
	var ready atomic.Bool
	cfg := Config{Switch: "late:1," + early.Addr().String(), Log: "error"}
	groups := joinAll(t, lateName(t, ready.Load), cfg, cfg, cfg)
	ready.Store(true)
	for _, g := range groups {
		require.Eventually(t, func() bool { return g.Stats().Switches == 2 }, time.Minute, 10*time.Millisecond)
	}
	sumAll(t, groups)
}

func TestANameThatNeverResolvesEndsJoin(t *testing.T) {
	t.Parallel()
	s, err := Config{Switch: "late:1", Timeout: 20 * time.Millisecond}.settle(nil)
	require.NoError(t, err)
	s.lookUp = lateName(t, func() bool { return false })
	_, err = s.plan(t.Context(), nil)
	require.ErrorAs(t, err, new(*TimeoutError))
	require.ErrorContains(t, err, "BRAID_SWITCH: lookup late: no such host")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = s.plan(ctx, nil)
	require.ErrorIs(t, err, context.Canceled)
}

func TestAGroupTakesTheMostStripesThatARankAsksFor(t *testing.T) {
	t.Parallel()
	var logs [2]strings.Builder
	logged := func(i int) *slog.Logger { return slog.New(slog.NewTextHandler(&logs[i], nil)) }
	t.Cleanup(func() { // once the groups are closed
		for i := range logs {
			assert.Contains(t, logs[i].String(), "datagram=8972 stripe=3 ") // 2 MiB hold 233 of them
		}
	})
	joinAll(t, udp.Resolve, Config{Logger: logged(0)}, Config{MinStripes: 64, Logger: logged(1)})
}

func TestRanksKeepToTheirPorts(t *testing.T) {
	t.Parallel()
	s, err := Config{Ports: "19101-19104"}.settle(nil)
	require.NoError(t, err)
	host, ports := netip.MustParseAddr("127.191.0.1"), []uint16{}
	for range 3 {
		conn, err := s.addressing.listen(host, udp.Options{Log: s.Logger})
		require.NoError(t, err)
		defer conn.Close()
		ports = append(ports, conn.Addr().Port())
	}
	require.ElementsMatch(t, []uint16{19102, 19103, 19104}, ports)
	_, err = s.addressing.listen(host, udp.Options{Log: s.Logger})
	require.ErrorContains(t, err, "BRAID_PORTS: every port for ranks in 19101-19104 is taken")
}

func TestRanksOnSeveralMachinesAreToldWhatTheyLack(t *testing.T) {
	const mpirun = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=1"
	for environment, want := range map[string]string{
		mpirun:                       "mpirun has started ranks on several machines, and there is no key",
		mpirun + " BRAID_INSECURE=1": "does not tell them where to meet: set BRAID_SWITCH",
	} {
		t.Run("", func(t *testing.T) {
			setEnvironment(t, environment)
			_, err := Join(t.Context(), Config{})
			require.ErrorContains(t, err, want)
		})
	}
}
