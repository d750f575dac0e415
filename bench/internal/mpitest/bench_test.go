//go:build peers

package mpitest

import (
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/compare"
)

// parse fills in the flags of a command of braid-bench, for a small job.
func (m mpi) parse(t *testing.T, flags any, args ...string) {
	common := []string{"--ranks=3", "--rate=none", "--rounds=1", "--peers", filepath.Dir(m.bin), "--switchd", m.switchd, "--mpi-library", m.library()}
	_, err := kong.Must(flags).Parse(append(common, args...))
	require.NoError(t, err)
}

func (m mpi) testSolver(t *testing.T) {
	t.Setenv("BRAID_MPI_MODE", "always")
	var program compare.Program
	m.parse(t, &program, "--", m.compile(t, "ridge", "-O2", top+"/examples/mpi/ridge.c"), "20000", "5000")
	var out strings.Builder
	require.NoError(t, program.Run(t.Context(), &out), &out)

	var off []float64
	for _, match := range regexp.MustCompile(`weights off by ([\d.]+)`).FindAllStringSubmatch(out.String(), -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		require.NoError(t, err)
		off = append(off, value)
	}
	require.Len(t, off, 2, &out)
	assert.Less(t, off[0], 0.05)
	assert.InDelta(t, off[0], off[1], 2e-6)
	assert.Regexp(t, `MPI_Allreduce: Braid took [1-9]\d+ of`, out.String())
}

func (m mpi) testComparison(t *testing.T) {
	var options compare.Options
	m.parse(t, &options, "--contenders=preload", "--sizes=8,64K", "-m", "2")
	var out strings.Builder
	t.Setenv("BRAID_MPI_MODE", "always")
	require.NoError(t, compare.Run(t.Context(), options, &out, io.Discard))
	assert.Regexp(t, `Braid under Open MPI +\d+\.\d`, out.String())

	t.Setenv("BRAID_MPI_MODE", "off")
	assert.ErrorContains(t, compare.Run(t.Context(), options, io.Discard, io.Discard), "libbraid-mpi.so was not in use")
}
