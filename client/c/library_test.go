//go:build system && cgo

package main

import (
	"context"
	"crypto/rand"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
)

func run(t *testing.T, env []string, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s: %s", program, out)
	return string(out)
}

func TestCLibrary(t *testing.T) {
	cc, pkgConfig, prefix := need.Program(t, "cc"), need.Program(t, "pkg-config"), t.TempDir()
	run(t, []string{"VERSION=v1.2.3"}, "./build.sh", prefix)
	require.False(t, t.Failed())
	flags := run(t, []string{"PKG_CONFIG_PATH=" + prefix + "/lib/pkgconfig"}, pkgConfig, "--cflags", "--libs", "braid = 1.2.3")
	compile := func(t *testing.T, source string) string {
		program := filepath.Join(t.TempDir(), "program")
		args := []string{"-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread", "-Wl,-rpath," + prefix + "/lib", "-o", program, source}
		run(t, nil, cc, append(args, strings.Fields(flags)...)...)
		return program
	}

	t.Run("example", func(t *testing.T) {
		program, job := compile(t, "example/average.c"), rand.Text()
		var ranks sync.WaitGroup
		for rank := range 3 {
			ranks.Go(func() {
				out := run(t, []string{"BRAID_JOB=" + job, "BRAID_WORLD_SIZE=3", fmt.Sprint("BRAID_RANK=", rank)}, program)
				assert.Contains(t, out, fmt.Sprintf("rank %d of 3: seed 42, gradient 1 ... 100000\n", rank))
			})
		}
		ranks.Wait()
	})
	t.Run("every function", func(t *testing.T) {
		assert.Contains(t, run(t, nil, compile(t, "testdata/check.c")), "braid v1.2.3 works\n")
	})
	t.Run("symbols are the header's", func(t *testing.T) {
		header, err := os.ReadFile("braid.h")
		require.NoError(t, err)
		var defined []string
		declared := []string{"braid_nccl_calls_1"} // for the plugin alone
		for _, match := range regexp.MustCompile(`(?m)^\w.*\b(braid_\w+)\(`).FindAllSubmatch(header, -1) {
			declared = append(declared, string(match[1]))
		}
		library, err := elf.Open(prefix + "/lib/libbraid.so")
		require.NoError(t, err)
		defer library.Close()
		symbols, err := library.DynamicSymbols()
		require.NoError(t, err)
		for _, s := range symbols {
			if s.Section != elf.SHN_UNDEF && regexp.MustCompile(`^(braid|bridge|go[A-Z])`).MatchString(s.Name) {
				defined = append(defined, s.Name)
			}
		}
		assert.ElementsMatch(t, declared, defined)
	})
}

func TestNoPanicCrossesIntoC(t *testing.T) {
	var failure lastFailure
	status := guard(&failure, func() error { panic(strings.Repeat("é", 5000)) })
	assert.EqualValues(t, 10, status)
	assert.EqualValues(t, 'b', failure.message[0])
	assert.Zero(t, failure.message[len(failure.message)-1])
}
