//go:build system

package hostlist

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
)

// randomItem has no text after its last bracket, which Slurm before 23.11 refuses.
func randomItem(random *rand.Rand) string {
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	item := pick("n", "gpu-", "r0", "a.b_", "x09")
	for group := range random.IntN(5) {
		if group > 0 {
			item += pick("", "-", "s", "1")
		}
		var spans []string
		for range 1 + random.IntN(2) {
			low := []int{0, 8, 98}[random.IntN(3)] + random.IntN(3)
			spans = append(spans, fmt.Sprintf("%0*d", random.IntN(4), low)+pick("", fmt.Sprintf("-%0*d", random.IntN(4), low+random.IntN(3))))
		}
		item += "[" + strings.Join(spans, ",") + "]"
	}
	return item
}

func TestListsAgreeWithScontrol(t *testing.T) {
	scontrol, conf := need.Program(t, "scontrol"), filepath.Join(t.TempDir(), "slurm.conf")
	require.NoError(t, os.WriteFile(conf, []byte("ClusterName=test\nSlurmctldHost=localhost\n"), 0o600))
	hostnames := func(list string) []string { // asks no daemon
		cmd := exec.CommandContext(t.Context(), scontrol, "show", "hostnames", list)
		cmd.Env = append(os.Environ(), "SLURM_CONF="+conf)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s: %s", list, out)
		return strings.Fields(string(out))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		list := randomItem(random) + "," + randomItem(random) + " " + randomItem(random)
		names, err := Expand(list)
		require.NoError(t, err)
		require.Equal(t, hostnames(list), names, list)
		require.Equal(t, names, hostnames(Fold(names)), list)
	}
}
