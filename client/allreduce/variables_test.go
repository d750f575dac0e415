package allreduce

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func settleWith(t *testing.T, assignments string) (s *settings, err error) {
	t.Run(assignments, func(t *testing.T) {
		setEnvironment(t, assignments)
		s, err = Config{}.settle(nil)
	})
	return s, err
}

func TestAMisspeltVariableIsRefused(t *testing.T) {
	for assignment, meant := range map[string]string{
		"BRAID_SWICH=a:1": "SWITCH", "BRAID_SWITCHES=a:1": "SWITCH", "BRAID_SWITCHD=a:1": "SWITCH", "BRIAD_SWITCH=a:1": "SWITCH",
		"braid_switch=a:1": "SWITCH", "BRAID_KEYFILE=k": "KEY_FILE", "BRAID_RENDEVOUZ=a:1": "RENDEZVOUS", "BRAID_JBO=a": "JOB",
		"BRAID_JOB_NAME=a": "JOB", "BRAID_LOG_LEVEL=info": "LOG", "BRAID_ENCRYPTION=1": "ENCRYPT", "BRAID_PORT=7500-7599": "PORTS",
		"BRAID_REPRODUCABLE=1": "REPRODUCIBLE", "BRAID_INTERFACE=lo": "INTERFACES", "BRAID_TIMEOUT=1m BRAID_TIMOUT=2m": "TIMEOUT",
	} {
		_, err := settleWith(t, assignment)
		assert.ErrorContains(t, err, "did you mean BRAID_"+meant+"?", assignment)
	}
}

func TestEveryVariableOfTheManualIsKnownWhenMistyped(t *testing.T) {
	for _, row := range readManual(t) {
		if strings.HasPrefix(row.variable, "BRAID_") {
			_, err := settleWith(t, row.variable+row.variable[len(row.variable)-1:]+"=1")
			assert.ErrorContains(t, err, "did you mean "+row.variable+"?")
		}
	}
}

func TestVariablesOfOthersDoNotStopAJob(t *testing.T) {
	setEnvironment(t, `BRAID_PEERS=/opt/peers BRAID_BENCH_BE_PROGRAM=1 BRAID_SWICH=
		BRAID_HOME=/opt/braid BRAID_ROOT=/opt BRAID_DIR=/opt BRAID_VERSION=1 BRAID_MODE=fast BRAID_CODE=/src BRAID_NODES=4 BRAID_JOBS=2
		BRAID_LOGS=/var/log BRAID_LOG_DIR=/var/log BRAID_STATE=/var/lib BRAID_STATUS=0 BRAID_SWITCHD=/usr/bin/switchd BRAIN_LOG=1
		BRAID_JOB=a BRAID_JOB_NAME=a BRAID_JOB2=b`)
	for _, service := range []string{"BRAID", "BRAID_SWITCHD", "BRAID_SWITCH"} {
		setEnvironment(t, strings.ReplaceAll(`@_SERVICE_HOST=198.18.0.1 @_SERVICE_PORT=7400 @_SERVICE_PORT_BRAID=7400
			@_PORT=udp://198.18.0.1:7400 @_PORT_7400_UDP=udp://198.18.0.1:7400 @_PORT_7400_UDP_PROTO=udp @_PORT_7400_UDP_PORT=7400
			@_PORT_7400_UDP_ADDR=198.18.0.1`, "@", service))
	}
	require.NotContains(t, logOfJoin(t, Config{}), "WARN")
}

func TestValuesMeanWhatWasWritten(t *testing.T) {
	s, err := settleWith(t, `BRAID_JOB="a" BRAID_NODE='gpu1' BRAID_TIMEOUT="90s" BRAID_SERVICE_LEVEL=010 BRAID_TRAFFIC_CLASS=0x88 BRAID_SOCKET_BUFFER=32Mi`)
	require.NoError(t, err)
	assert.Equal(t, []any{"a", "gpu1", 90 * time.Second, 10, 136, 32 << 20}, []any{s.Job, s.Node, s.Timeout, s.ServiceLevel, s.TrafficClass, s.SocketBuffer})
}

func TestValuesThatWouldBeMisreadAreRefused(t *testing.T) {
	for assignment, want := range map[string]string{
		"BRAID_JOB=run-$(JOB_ID)":  "BRAID_JOB: nothing has put a value in place of $(JOB_ID)",
		"BRAID_NODE=${HOSTNAME}":   "BRAID_NODE: nothing has put a value in place of ${HOSTNAME}",
		"BRAID_RECORDER=0":         "BRAID_RECORDER: it takes a directory",
		"BRAID_RECORDER=on":        "BRAID_RECORDER: it takes a directory",
		"BRAID_RECORDER=~/records": "only a shell expands ~",
		"BRAID_TRANSPORT=^":        "names no transport",
	} {
		_, err := settleWith(t, assignment)
		assert.ErrorContains(t, err, want, assignment)
	}
}

func TestAMistypedAddressIsNotWaitedFor(t *testing.T) {
	for _, cfg := range []Config{{Switch: "198.18.0.256:7400"}, {Rendezvous: "198.18.0.256:7401"}} {
		cfg.WorldSize, cfg.Job, cfg.Insecure = 2, t.Name(), true
		ctx, cancel := context.WithCancel(t.Context())
		cancel() // so that no name server is asked
		_, err := Join(ctx, cfg)
		assert.ErrorContains(t, err, `"198.18.0.256" is not an IP address`)
	}
}

func TestRDMAsSettingsDoNoHarm(t *testing.T) {
	setEnvironment(t, "NCCL_IB_TC=106 NCCL_IB_SL=3 NCCL_IB_TIMEOUT=14")
	g, err := Join(t.Context(), Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, g.Close()) }()
	assert.Zero(t, g.Service().Level+g.Service().DSCP, "the class that a site has made lossless is for RoCE")
	assert.Equal(t, 10*time.Second, g.process.DeadAfter, "a busy rank is not as prompt as a NIC")

	s, err := settleWith(t, "NCCL_IB_TIMEOUT=0")
	require.NoError(t, err)
	assert.LessOrEqual(t, s.DeadAfter, s.Timeout, "Close may wait so long for a dead rank")
}

func TestGloosInterfacesAreBorrowed(t *testing.T) {
	for assignments, want := range map[string]string{
		"GLOO_SOCKET_IFNAME=eth1":                         "eth1",
		"GLOO_SOCKET_IFNAME=eth1,ib0":                     "eth1 ib0",
		"GLOO_SOCKET_IFNAME=ib0 NCCL_SOCKET_IFNAME=eth":   "ib0",
		"GLOO_SOCKET_IFNAME=ib0 BRAID_INTERFACES=eth":     "eth1 eth10",
		"GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=eth":    "eth1 eth10",
		"GLOO_SOCKET_IFNAME=^ib0 NCCL_SOCKET_IFNAME==lo ": "eth1 eth10 ib0",
	} {
		s, err := settleWith(t, assignments)
		require.NoError(t, err, assignments)
		var chosen []string
		for _, name := range []string{"eth1", "eth10", "ib0"} {
			if s.addressing.interfaces.Has(name) {
				chosen = append(chosen, name)
			}
		}
		assert.Equal(t, want, strings.Join(chosen, " "), assignments)
	}
}
