package allreduce_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/switchd/server"
)

// refusers add a switch that will not serve the job, by a word of its reason.
var refusers = map[string]func(*job){
	"wrong key": func(j *job) { j.through(server.Config{KeyFile: keyFile(j.t, wrongKey)}) },
	"encrypts":  func(j *job) { j.through(server.Config{KeyFile: j.KeyFile, Encrypt: true}) },
	"--max-jobs": func(j *job) {
		other := newJob(j.t, 2)
		other.KeyFile = j.KeyFile
		other.through(server.Config{KeyFile: j.KeyFile, MaxJobs: 1})
		other.join().awaitSwitches(j.t, 1)
		j.Switch = other.Switch
	},
}

func TestJobGoesOnWithoutASwitchThatRefuses(t *testing.T) {
	t.Parallel()
	for reason, refuser := range refusers {
		for name, c := range map[string]struct {
			arrange  func(*job)
			switches int
		}{
			"rendezvous":     {viaRendezvous.arrange, 0},
			"another switch": {func(j *job) { j.through(server.Config{KeyFile: j.KeyFile}) }, 1},
		} {
			t.Run(reason+" "+name, func(t *testing.T) {
				t.Parallel()
				j := newJob(t, 3)
				j.KeyFile = keyFile(t, rightKey)
				refuser(j)
				c.arrange(j)
				all := j.join()
				all.awaitSwitches(t, c.switches)
				all.sum(t, 10_000)
				require.Regexp(t, "going on without a switch", j.log.String())
			})
		}
	}
}

func TestRankWaitsForTheRendezvousAfterARefusal(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.through(server.Config{KeyFile: keyFile(t, wrongKey)})
	viaRendezvous.arrange(j)
	one := j.begin(1)
	j.awaitLog(j.Switch + " refused: wrong key")
	j.join(j.begin(0), one).sum(t, 1000)
}

func TestJoinFailsWithEveryRefusalOnceNoWayIsLeft(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.KeyFile = keyFile(t, rightKey)
	refusers["wrong key"](j)
	refusers["encrypts"](j)
	_, err := j.begin(1)()
	require.ErrorContains(t, err, "refused: wrong key")
	require.ErrorContains(t, err, "refused: the switch encrypts")
}

func TestEveryRankHearsOfALimit(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	refusers["--max-jobs"](j)
	allRefused(t, "--max-jobs", j.begin(1), j.begin(0))
}

func TestJobGoesOnAfterARefusalOverTCP(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.through(server.Config{KeyFile: keyFile(t, wrongKey)})
	viaRendezvous.arrange(j)
	j.Transport = "tcp"
	one := j.begin(1)
	j.awaitLog(j.Switch + " refused: wrong key")
	j.join(j.begin(0), one).sum(t, 1000)
}
