package allreduce_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
)

const rightKey, wrongKey = "the key that the job has", "the key of some other job"

func TestJoinWithAKeyOrOverIPv6(t *testing.T) {
	t.Parallel()
	ipv6 := func(j *job) string { return freePort(j.t, netip.IPv6Loopback()) }
	withKey := func(j *job) string { j.KeyFile = keyFile(j.t, rightKey); return j.KeyFile }
	forMeetings(t, 3, func(t *testing.T, j *job) {
		all := j.join()
		all.awaitSwitches(t, min(len(j.Switch), 1))
		all.sum(t, 50_000)
	},
		meeting{"IPv6 switch", func(j *job) { j.through(server.Config{Listen: ipv6(j)}) }},
		meeting{"IPv6 rendezvous", func(j *job) { j.Rendezvous = ipv6(j) }},
		meeting{"keyed switch", func(j *job) { j.through(server.Config{KeyFile: withKey(j)}) }},
		meeting{"keyed IPv6 switch", func(j *job) { j.through(server.Config{Listen: ipv6(j), KeyFile: withKey(j)}) }},
		meeting{"keyed rendezvous", func(j *job) { withKey(j); j.Rendezvous = freeAddress(j.t) }},
		meeting{"keyed local", func(j *job) { withKey(j) }},
		meeting{"switch and rendezvous", func(j *job) { viaSwitch.arrange(j); viaRendezvous.arrange(j) }},
	)
}

func TestJoinFromTheEnvironment(t *testing.T) {
	j := newJob(t, 2)
	s := j.through(server.Config{})
	first := j.begin(0)
	for name, value := range map[string]string{"BRAID_RANK": "1", "BRAID_WORLD_SIZE": " 2\n", "BRAID_JOB": j.Job, "BRAID_SWITCH": j.Switch} {
		t.Setenv(name, value)
	}
	j.Config = allreduce.Config{}
	second := j.begin(0)
	j.WorldSize = 2
	j.join(first, second).awaitSwitches(t, 1)
	require.Equal(t, 2, s.Stats().Ranks)
}

func TestRanksStartBeforeTheSwitch(t *testing.T) {
	t.Parallel()
	j, addr := newJob(t, 2), freeAddress(t)
	j.Switch = addr
	first, second := j.begin(0), j.begin(1)
	j.awaitLog("no answer from " + addr)
	j.through(server.Config{Listen: addr})
	all := j.join(first, second)
	all.awaitSwitches(t, 1)
	all.sum(t, 1000)
}

// The gap outlasts DeadAfter and every lease, as half a minute does with the defaults.
func TestRanksStartFarApart(t *testing.T) {
	everyMeeting(t, 3, func(t *testing.T, j *job) {
		j.DeadAfter = 1500 * time.Millisecond
		one := j.begin(1)
		j.awaitLog("still waiting for rank 0")
		zero := j.begin(0)
		j.awaitLog("still waiting for rank 2")
		time.Sleep(j.DeadAfter)
		j.join(zero, one).sum(t, 1000)
	})
}

func TestRankThatNeverJoins(t *testing.T) {
	everyMeeting(t, 3, func(t *testing.T, j *job) {
		j.Timeout = 3 * time.Second // so it sees rank 0 give up first
		other := j.begin(2)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		j.Timeout = patience
		_, byContext := allreduce.Join(ctx, j.Config)
		_, byTimeout := other()
		require.ErrorIs(t, byContext, context.DeadlineExceeded)
		for _, err := range []error{byContext, byTimeout} {
			require.Equal(t, []int{1}, as[*allreduce.TimeoutError](t, err).Ranks)
			require.ErrorContains(t, err, "waiting for rank 1")
		}
		j.awaitLog("still waiting for rank 1")
	})
}

func allRefused(t *testing.T, text string, waits ...func() (*allreduce.Group, error)) {
	t.Helper()
	for i, wait := range waits {
		_, err := wait()
		require.ErrorContains(t, err, text, "process %d", i)
	}
}

func TestTwoProcessesWithOneRank(t *testing.T) {
	everyMeeting(t, 3, func(t *testing.T, j *job) {
		allRefused(t, "two processes have rank 1", j.begin(0), j.begin(1), j.begin(1))
	})
}

func TestTwoProcessesWithRankZero(t *testing.T) {
	everyMeeting(t, 2, func(t *testing.T, j *job) {
		allRefused(t, "two processes have rank 0", j.begin(0), j.begin(0))
	})
}

func TestLateDoubleLeavesTheJobAlone(t *testing.T) {
	everyMeeting(t, 2, func(t *testing.T, j *job) {
		all := j.join()
		allRefused(t, "two processes have rank", j.begin(0), j.begin(1))
		all.sum(t, 1000)
	})
}

func TestDifferentWorldSizes(t *testing.T) {
	everyMeeting(t, 2, func(t *testing.T, j *job) {
		first := j.begin(0)
		j.WorldSize = 3
		allRefused(t, "world sizes differ: rank 1", first, j.begin(1))
	})
}

func TestWrongKey(t *testing.T) {
	t.Parallel()
	forMeetings(t, 2, func(t *testing.T, j *job) {
		right := keyFile(t, rightKey)
		j.KeyFile = right
		first := j.begin(0)
		for _, j.KeyFile = range []string{keyFile(t, wrongKey), ""} {
			allRefused(t, "wrong key", j.begin(1))
		}
		j.KeyFile = right
		j.join(first).sum(t, 1000)
	}, locally, viaRendezvous, meeting{"switch", func(j *job) { j.through(server.Config{KeyFile: keyFile(j.t, rightKey)}) }})
}

func TestRendezvousPortInUse(t *testing.T) {
	t.Parallel()
	taken, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, taken.Close()) }()
	j := newJob(t, 2)
	j.Rendezvous = taken.LocalAddr().String()
	allRefused(t, "BRAID_RENDEZVOUS: listen on UDP "+j.Rendezvous+": address already in use", j.begin(0))
}

// Each run closes straight after its last call, and the next starts at once under the same name.
func TestRunsBackToBack(t *testing.T) {
	everyMeeting(t, 3, func(t *testing.T, j *job) {
		errs := make(chan error)
		for rank := range j.WorldSize {
			cfg := j.Config
			cfg.Rank = rank
			go func() { errs <- runRepeatedly(t.Context(), cfg, 8) }()
		}
		require.NoError(t, errors.Join(<-errs, <-errs, <-errs))
	})
}

func runRepeatedly(ctx context.Context, cfg allreduce.Config, runs int) error {
	for run := range runs {
		g, err := allreduce.Join(ctx, cfg)
		if err == nil {
			err = errors.Join(checkedSum(ctx, g, run*10_000), g.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Programs that are run with no configuration all have the same job name.
func TestLoneRanksIgnoreEachOther(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1)
	var all groups
	for _, wait := range []func() (*allreduce.Group, error){j.begin(0), j.begin(0), j.begin(0)} {
		all = append(all, j.join(wait)...)
	}
	append(all, j.join()...).sum(t, 1000)
}
