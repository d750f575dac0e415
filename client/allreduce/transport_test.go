package allreduce_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
	"github.com/braid-collectives/braid/wire"
)

func TestTCPByName(t *testing.T) {
	everyMeeting(t, 3, func(t *testing.T, j *job) {
		j.Transport = "tcp"
		all := j.join()
		all.sum(t, 1)
		all.sum(t, 700_000)
		require.Equal(t, wire.MaxDatagram, all[0].Stats().Datagram)
		require.Equal(t, 3, strings.Count(j.log.String(), `shm=excluded switch=excluded direct=excluded tcp="used for 2 ranks: direct is excluded"`))
		require.NotContains(t, j.log.String(), "using the tcp transport")

		require.NoError(t, all[0].Close())
		all[1:].regroup(t, (*allreduce.Group).Shrink).sum(t, 10_000)
	})
}

func TestSwitchMergesWhileRanksTalkByTCP(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	j.Transport = "switch,tcp"
	s, all := j.through(server.Config{}), j.join()
	all.awaitSwitches(t, 1)
	require.Eventually(t, func() bool {
		all.sum(t, 100_000)
		return s.Stats().Merged > 0
	}, patience, tick)
	require.NoError(t, s.Close())
	all.sum(t, 100_000)
}

func TestRanksThatDifferOverTCP(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	var begun []func() (*allreduce.Group, error)
	for rank, transport := range []string{"^shm", "tcp", "^shm"} {
		j.Transport = transport
		begun = append(begun, j.begin(rank))
	}
	j.join(begun...).sum(t, 100_000)
	require.Contains(t, j.log.String(), "a rank does not use UDP")
}

func TestWrongKeyOverTCP(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.through(server.Config{KeyFile: keyFile(t, "the key of the switch")})
	j.Transport, j.KeyFile = "tcp", keyFile(t, "the key of the ranks")
	_, err := j.begin(0)()
	require.ErrorContains(t, err, j.Switch+" refused: wrong key")
}

func TestRendezvousWhoseTCPPortIsTaken(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.Rendezvous = freeAddress(t)
	other, err := net.Listen("tcp", j.Rendezvous)
	require.NoError(t, err)
	defer func() { require.NoError(t, other.Close()) }()
	j.join().must(t, (*allreduce.Group).Close)

	j.Transport = "tcp"
	_, err = j.begin(0)()
	require.ErrorContains(t, err, "listen tcp")
}

func TestBannerGivesEachTransportsReason(t *testing.T) {
	t.Parallel()
	for transport, want := range map[string]string{
		"^shm":          `shm=excluded switch="unused: BRAID_SWITCH is not set" direct="reaches 1 rank" tcp="offered for large operations" stream="unused: BRAID_SWITCH is not set"`,
		"switch,direct": `shm=excluded switch="unused: BRAID_SWITCH is not set" direct="reaches 1 rank" tcp=excluded stream=excluded`,
	} {
		j := newJob(t, 2)
		j.Transport = transport
		j.join()
		log := j.log.String()
		require.Equal(t, 2, strings.Count(log, "msg=Braid "))
		require.Regexp(t, `msg=Braid job=\S+ version=\S+ rank=1 size=2 .*kernels=\w+ gso=.* rails=\[lo0?/127.0.0.1:\d+\] `+want, log)
		require.Equal(t, transport != "^shm", strings.Contains(log, `level=WARN msg="BRAID_TRANSPORT names switch`))
	}
}

func TestTenantEncryptsOverTCP(t *testing.T) {
	t.Parallel()
	j, tenants := newJob(t, 2), t.TempDir()
	j.Transport, j.Encrypt, j.KeyFile = "tcp", true, filepath.Join(tenants, "vision.key")
	require.NoError(t, os.WriteFile(j.KeyFile, []byte("the key of one tenant"), 0o600))
	j.through(server.Config{KeyFile: keyFile(t, "the key of the operator"), TenantDir: tenants, Encrypt: true})
	j.join().sum(t, 100_000)
}
