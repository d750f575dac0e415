//go:build system || peers

package launchtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
)

const elements = 50_000

// TestMain lets the test binary stand in for a user's program, and for switchd.
func TestMain(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) > 0 && args[0] == "rank":
		err = runRank(allreduce.Config{}, args[1:])
	case len(args) > 0 && args[0] == "numbered":
		err = runNumbered(args[1], args[2:])
	case len(args) > 0 && args[0] == "switch":
		err = runSwitch(args[1], args[2])
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func runSwitch(addr, keyFile string) error {
	s, err := server.Listen(server.Config{Listen: addr, KeyFile: keyFile})
	if err != nil {
		return err
	}
	time.Sleep(10 * time.Minute) // the test kills it sooner
	return s.Close()
}

// late is how long a rank waits before it joins, if the variables LATE and ME are equal.
const late = time.Second

// runNumbered runs ranks of a job of two that the program numbers: one given in digits, or else both as
// goroutines, of which the one given in words is late.
func runNumbered(which string, args []string) error {
	if rank, err := strconv.Atoi(which); err == nil {
		return runRank(allreduce.Config{Rank: rank, WorldSize: 2}, args)
	}
	errs := make(chan error)
	for rank, word := range []string{"first", "second"} {
		go func() {
			if word == which {
				time.Sleep(late)
			}
			errs <- runRank(allreduce.Config{Rank: rank, WorldSize: 2}, args)
		}()
	}
	return errors.Join(<-errs, <-errs)
}

// runRank takes a number that only its own job has, and prints a line if the sums are those of that job.
// Then come steps, in pairs:
//
//	hold DIR    create a file in DIR, and stay in the group until DIR/go exists
//	crash FILE  the last rank creates FILE and dies, unless FILE was there before
func runRank(cfg allreduce.Config, args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	tag, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	if os.Getenv("LATE") == cmp.Or(os.Getenv("ME"), "unset") {
		time.Sleep(late)
	}
	g, err := allreduce.Join(ctx, cfg)
	if err != nil {
		return err
	}
	for steps := args[1:]; len(steps) > 1 && err == nil; steps = steps[2:] {
		err = step(ctx, g, steps[0], steps[1])
	}
	sums := make([]int64, elements)
	sums[0], sums[len(sums)-1] = 1<<g.Rank(), int64(tag)
	if err = errors.Join(err, allreduce.Sum(ctx, g, sums)); err != nil {
		return err
	}
	if sums[0] != 1<<g.Size()-1 || sums[len(sums)-1] != int64(tag*g.Size()) {
		return fmt.Errorf("rank %d of job %d got the ranks %b and the tags %d", g.Rank(), tag, sums[0], sums[len(sums)-1])
	}
	host, _ := os.Hostname()
	fmt.Printf("done %d/%d@%s\n", g.Rank(), g.Size(), host)
	return g.Close()
}

func step(ctx context.Context, g *allreduce.Group, what, path string) error {
	switch {
	case what == "hold":
		err := os.WriteFile(filepath.Join(path, rand.Text()), nil, 0o600)
		for ; err == nil && !exists(filepath.Join(path, "go")); err = ctx.Err() {
			time.Sleep(tick)
		}
		return err
	case what == "crash" && g.Rank() == g.Size()-1 && !exists(path):
		return errors.Join(os.WriteFile(path, nil, 0o600), syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
