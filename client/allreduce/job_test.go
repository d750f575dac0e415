package allreduce_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/testing/transcript"
	"github.com/braid-collectives/braid/switchd/server"
)

const (
	patience = 40 * time.Second // only a hang takes this long
	tick     = 5 * time.Millisecond
)

func TestMain(m *testing.M) {
	for _, v := range os.Environ() {
		name, _, _ := strings.Cut(v, "=")
		inherited := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if slices.ContainsFunc([]string{"BRAID_", "RANK", "WORLD_SIZE", "OMPI_", "PMI", "SLURM", "NCCL_", "ACCL_"}, inherited) {
			_ = os.Unsetenv(name)
		}
	}
	_ = flag.Set("test.parallel", "8") // the parallel tests mostly wait; the command line still overrides this
	goleak.VerifyTestMain(m)
}

// A job is the configuration that ranks share, and their log. They use packets unless it is arranged inMemory.
type job struct {
	allreduce.Config
	t   *testing.T
	log *transcript.Buffer
}

func newJob(t *testing.T, size int) *job {
	j := &job{t: t, log: new(transcript.Buffer)}
	j.Config = allreduce.Config{
		WorldSize: size, Job: fmt.Sprintf("test-%x", rand.Uint64()), Timeout: patience, Transport: "^shm",
		Logger: slog.New(slog.NewTextHandler(j.log, nil)),
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(j.log)
		}
	})
	return j
}

// through adds a switch to the job.
func (j *job) through(cfg server.Config) *server.Server {
	s, err := server.Listen(cfg)
	require.NoError(j.t, err)
	j.t.Cleanup(func() { require.NoError(j.t, s.Close()) })
	j.Switch = strings.TrimPrefix(j.Switch+","+s.Addr().String(), ",")
	return s
}

type meeting struct {
	name    string
	arrange func(*job)
}

var (
	viaSwitch     = meeting{"switch", func(j *job) { j.through(server.Config{}) }}
	viaRendezvous = meeting{"rendezvous", func(j *job) { j.Rendezvous = freeAddress(j.t) }}
	locally       = meeting{"local", func(*job) {}}
	inMemory      = meeting{"shared memory", func(j *job) { j.Transport = "" }}
)

func forMeetings(t *testing.T, size int, test func(*testing.T, *job), meetings ...meeting) {
	for _, m := range meetings {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, size)
			m.arrange(j)
			test(t, j)
		})
	}
}

// everyPath runs a test in packets, through a switch and directly, and in shared memory.
func everyPath(t *testing.T, size int, test func(*testing.T, *job)) {
	t.Parallel()
	forMeetings(t, size, test, viaSwitch, locally, inMemory)
}

func everyMeeting(t *testing.T, size int, test func(*testing.T, *job)) {
	t.Parallel()
	forMeetings(t, size, test, viaSwitch, viaRendezvous, locally, inMemory)
}

// begin starts one rank's Join, and returns the wait for it. The group is closed with the test.
func (j *job) begin(rank int) func() (*allreduce.Group, error) {
	cfg := j.Config
	cfg.Rank = rank
	wait := sync.OnceValues(func() (*allreduce.Group, error) { return allreduce.Join(j.t.Context(), cfg) })
	go func() { _, _ = wait() }()
	j.t.Cleanup(func() {
		if g, err := wait(); err == nil {
			_ = g.Close()
		}
	})
	return wait
}

type groups []*allreduce.Group

// join completes a job whose first ranks may have begun already.
func (j *job) join(begun ...func() (*allreduce.Group, error)) groups {
	j.t.Helper()
	for rank := len(begun); rank < j.WorldSize; rank++ {
		begun = append(begun, j.begin(rank))
	}
	all := make(groups, j.WorldSize)
	for rank, wait := range begun {
		g, err := wait()
		require.NoError(j.t, err, "rank %d", rank)
		require.Equal(j.t, [2]int{rank, j.WorldSize}, [2]int{g.Rank(), g.Size()})
		all[rank] = g
	}
	return all
}

// each calls f for all ranks at once.
func (all groups) each(f func(*allreduce.Group) error) []error {
	errs := make([]error, len(all))
	var wg sync.WaitGroup
	for i, g := range all {
		wg.Go(func() { errs[i] = f(g) })
	}
	wg.Wait()
	return errs
}

func (all groups) must(t *testing.T, f func(*allreduce.Group) error) {
	t.Helper()
	for i, err := range all.each(f) {
		require.NoError(t, err, "rank %d", all[i].Rank())
	}
}

func (all groups) sum(t *testing.T, count int) {
	t.Helper()
	all.must(t, func(g *allreduce.Group) error { return checkedSum(t.Context(), g, count) })
}

// awaitSwitches waits until every rank uses n switches: on a busy machine Join may not have waited for them.
func (all groups) awaitSwitches(t *testing.T, n int) {
	t.Helper()
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc(all, func(g *allreduce.Group) bool { return g.Stats().Switches != n })
	}, patience, tick)
}

// telltale returns values that add up to a multiple of the set of ranks that are in the sum.
func telltale(rank, count int) []int64 {
	buf := make([]int64, count)
	for i := range buf {
		buf[i] = int64(i+1) << rank
	}
	return buf
}

func checkTelltale(sum []int64, size int) error {
	for i, v := range sum {
		if v != int64(i+1)*(1<<size-1) {
			return fmt.Errorf("element %d of %d is %d, as from the ranks %b", i, len(sum), v, v/int64(i+1))
		}
	}
	return nil
}

func checkedSum(ctx context.Context, g *allreduce.Group, count int) error {
	buf := telltale(g.Rank(), count)
	if err := allreduce.Sum(ctx, g, buf); err != nil {
		return err
	}
	return checkTelltale(buf, g.Size())
}

// freeAddress returns a loopback address of the test's own.
func freeAddress(t *testing.T) string {
	return freePort(t, netip.AddrFrom4([4]byte{127, 2 + rand.N[byte](250), rand.N[byte](255), 1 + rand.N[byte](250)}))
}

// freePort picks below the ports that the kernel hands out, so that the port stays free.
func freePort(t *testing.T, host netip.Addr) string {
	for range 100 {
		addr := netip.AddrPortFrom(host, 20000+rand.N[uint16](10000))
		if c, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr)); err == nil {
			require.NoError(t, c.Close())
			return addr.String()
		}
	}
	t.Skipf("this machine cannot listen on %v", host)
	return ""
}

func keyFile(t *testing.T, key string) string {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(path, []byte(key), 0o600))
	return path
}

func as[E error](t *testing.T, err error) (typed E) {
	t.Helper()
	require.ErrorAs(t, err, &typed)
	return typed
}

func (j *job) awaitLog(text string) {
	j.t.Helper()
	require.Eventually(j.t, func() bool { return strings.Contains(j.log.String(), text) }, patience, tick, "the log lacks %q", text)
}
