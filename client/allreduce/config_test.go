package allreduce

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMalformedVariable(t *testing.T) {
	for _, c := range [][2]string{
		{"BRAID_RANK=one BRAID_WORLD_SIZE=2", `BRAID_RANK="one"`},
		{"BRAID_RANK=2 BRAID_WORLD_SIZE=2", "from 0 to 1"},
		{"BRAID_WORLD_SIZE=0 BRAID_RANK=0", "from 1 to"},
		{"BRAID_RANK=1", "set both"},
		{"BRAID_JOB=" + strings.Repeat("j", 300), "printable text"},
		{"BRAID_SWITCH=127.0.0.1", "not host:port"},
		{"BRAID_SWITCH=::1:7400", "brackets"},
		{"BRAID_SWITCH=127.0.0.1:0", "port 0"},
		{"BRAID_SWITCH=,", "no address"},
		{"BRAID_RENDEZVOUS=127.0.0.1:70000", "up to 65535"},
		{"BRAID_TRANSPORT=pigeon", `"pigeon" is not one of`},
		{"BRAID_TRANSPORT=switch", "no way to send"},
		{"BRAID_TRANSPORT=tcp,^shm", "a ^ that is not first"},
		{"BRAID_TIMEOUT=30", "with a unit"},
		{"BRAID_TIMEOUT=-1s", "positive"},
		{"BRAID_DEAD_AFTER=1ms", "less than 100ms"},
		{"BRAID_KEY_FILE=" + filepath.Join(t.TempDir(), "absent"), "no such file"},
		{"BRAID_INSECURE=maybe", "neither 1 nor 0"},
		{"BRAID_REPLACEMENT=2", "neither 1 nor 0"},
		{"BRAID_DISABLE=gso,tso", `"tso" is not one of`},
		{"BRAID_SOCKET_BUFFER=large", `"large"`},
		{"BRAID_SOCKET_BUFFER=1K", "at least 64K"},
		{"BRAID_INTERFACES=eth0,^ib", "before the whole list"},
		{"BRAID_INTERFACES==absent0", "matches no interface that is up and has an address: there are lo"},
		{"BRAID_ADVERTISE=192.0.2.1:7", "no name and no port"},
		{"BRAID_ADVERTISE=127.0.0.1", "another machine"},
		{"BRAID_PORTS=7500", "not a range"},
		{"BRAID_TRAFFIC_CLASS=256", "from 0 to 255"},
		{"BRAID_MIN_STRIPES=65", "from 0 to 64"},
		{"BRAID_LOG=loud", `"loud" is not one of`},
		{"BRAID_REPRODUCIBLE=mostly", "neither 1 nor 0"},
	} {
		variable, _, _ := strings.Cut(c[0], "=")
		t.Run(variable, func(t *testing.T) {
			for pair := range strings.FieldsSeq(c[0]) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv(name, value)
			}
			g, err := Join(t.Context(), Config{})
			if err == nil {
				require.NoError(t, g.Close())
			}
			require.ErrorContains(t, err, variable)
			require.ErrorContains(t, err, c[1])
		})
	}
}

func TestMalformedConfig(t *testing.T) {
	for want, cfg := range map[string]Config{
		"Rank 1 but no WorldSize": {Rank: 1},
		"WorldSize -1":            {WorldSize: -1},
		"Rank 2: want 0 to 1":     {Rank: 2, WorldSize: 2},
		"-1s is negative":         {Timeout: -time.Second},
		"-1 bytes":                {SocketBuffer: -1},
	} {
		_, err := Join(t.Context(), cfg)
		require.ErrorContains(t, err, want)
	}
}

func TestFieldsComeBeforeVariables(t *testing.T) {
	t.Setenv("BRAID_RANK", "junk")
	t.Setenv("BRAID_TIMEOUT", "junk")
	t.Setenv("BRAID_DEAD_AFTER", "3s")
	s, err := Config{WorldSize: 2, Timeout: time.Minute}.settle(nil)
	require.NoError(t, err)
	require.Equal(t, []any{0, 2, time.Minute, 3 * time.Second, "default"}, []any{s.Rank, s.WorldSize, s.Timeout, s.DeadAfter, s.Job})
}

func TestTransportChoosesTheSwitch(t *testing.T) {
	for value, want := range map[string]bool{"": true, "switch": true, "^shm,tcp": true, "Switch, direct": true, "direct": false, "^switch": false} {
		transports, err := parseTransport(value, true)
		require.NoError(t, err)
		require.Equal(t, want, transports.Allows("switch"), value)
	}
}

// FuzzVariables checks that whatever settle accepts is fit to use. It opens no socket and no file.
func FuzzVariables(f *testing.F) {
	names := []string{
		"BRAID_JOB", "BRAID_REPLACEMENT", "BRAID_TRANSPORT", "BRAID_TIMEOUT", "BRAID_DEAD_AFTER", "BRAID_INSECURE",
		"BRAID_DISABLE", "BRAID_SOCKET_BUFFER", "BRAID_LOG", "BRAID_WORLD_SIZE",
		"BRAID_INTERFACES", "BRAID_ADVERTISE", "BRAID_PORTS", "BRAID_TRAFFIC_CLASS",
	}
	for i, value := range []string{"a job", "1", "^switch", "2540400h", "100ms", "off", "gso, SIMD", "208KiB", "debug", "1", "^=eth0", "[2001:db8::1]", "7-9", "0x88"} {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		name := names[int(which)%len(names)]
		t.Setenv(name, strings.ReplaceAll(value, "\x00", ""))
		s, err := Config{}.settle(nil)
		if err != nil {
			require.ErrorContains(t, err, name)
			return
		}
		require.Positive(t, s.Timeout)
		require.GreaterOrEqual(t, s.DeadAfter, minDeadAfter)
		require.Positive(t, 4*(s.Timeout+s.DeadAfter), "deadlines overflow")
		require.True(t, s.SocketBuffer == 0 || s.SocketBuffer >= 64<<10)
		require.True(t, 0 <= s.Rank && s.Rank < s.WorldSize && s.Job != "")
	})
}
