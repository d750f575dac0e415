package descriptor

import (
	"errors"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExplainAddsAShortageOnceAndNothingElse(t *testing.T) {
	require.NoError(t, Explain(nil))
	require.Equal(t, io.EOF, Explain(io.EOF))
	err := Explain(os.NewSyscallError("socket", syscall.ENFILE))
	require.ErrorContains(t, err, "this machine has run out of file descriptors")
	require.Equal(t, err, Explain(err))
}

func TestSpareCountsAndGivesBack(t *testing.T) {
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	t.Cleanup(func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) })
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: limit.Max}))
	require.ErrorIs(t, Spare(64), syscall.EMFILE)
	require.NoError(t, errors.Join(Spare(32), Spare(32)))

	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	err := Explain(io.EOF)
	require.ErrorIs(t, err, io.EOF)
	require.ErrorContains(t, err, "for a limit of 0")
}
