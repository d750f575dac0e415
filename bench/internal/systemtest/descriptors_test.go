package systemtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/client/allreduce"
)

const ranOut = "has run out of file descriptors"

// withSpare calls f while the process may open only so many more descriptors.
func withSpare(n int, f func() error) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	open := descriptors(os.Getpid()) - 1 // counting them takes one
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(open + n), Max: limit.Max}); err != nil {
		return err
	}
	return errors.Join(f(), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
}

func sumAndClose(ctx context.Context, g *allreduce.Group, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(allreduce.Sum(ctx, g, make([]int32, 100_000)), g.Close())
}

func scarceJob(spare int) allreduce.Config {
	return allreduce.Config{Job: fmt.Sprint(os.Getenv("BRAID_JOB"), "-", spare)}
}

func joinWithSpare(ctx context.Context, n int) error {
	return withSpare(n, func() error {
		g, err := allreduce.Join(ctx, scarceJob(n))
		return sumAndClose(ctx, g, err)
	})
}

func splitWithSpare(ctx context.Context, n int) error {
	g, err := allreduce.Join(ctx, scarceJob(n))
	if err != nil {
		return err
	}
	defer func() { _ = g.Close() }()
	return withSpare(n, func() error {
		part, err := g.Split(ctx, 0, 0)
		return sumAndClose(ctx, part, err)
	})
}

func TestUnderEveryLimitOnDescriptorsACallWorksOrSaysSo(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"join with spare", "split with spare"} {
		t.Run(call, func(t *testing.T) {
			everyMeeting(t, 2, func(t *testing.T, j *job) {
				all := j.set("BRAID_TIMEOUT", patience/4).join()
				all.finish()
				const enough = 22
				for spare := range enough + 1 {
					for _, r := range all.tell(order{Do: call, Count: spare}) {
						got := r.reply().Err
						if spare == enough {
							require.Empty(t, got)
						} else if got != "" {
							require.Contains(t, got, ranOut, "with %d to spare", spare)
						}
					}
				}
			})
		})
	}
}

func TestJoinSaysThatDescriptorsRanOutWhileItWaited(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2).set("BRAID_TRANSPORT", "tcp").set("BRAID_RENDEZVOUS", freeAddress(t)).set("BRAID_TIMEOUT", "3s")
	r := j.start(1, "BRAID_RANK=1")
	r.await("joining: ")
	require.NoError(t, unix.Prlimit(r.cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: 3}, nil))
	j.start(0, "BRAID_RANK=0")
	require.Contains(t, r.reply().Err, ranOut)
}
