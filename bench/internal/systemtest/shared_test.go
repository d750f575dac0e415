package systemtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/testing/need"
)

func (j *job) overSharedMemory() *job { return j.set("BRAID_TRANSPORT", "") }

// gather checks AllGathers of parts that take several steps, so many times or until one fails.
func gather(ctx context.Context, g *allreduce.Group, times int) error {
	const part = 1 << 20
	all := make([]byte, g.Size()*part)
	for i := range times {
		own := all[g.Rank()*part:][:part]
		copy(own, bytes.Repeat([]byte{byte(i + g.Rank())}, part))
		if err := allreduce.AllGather(ctx, g, all, own); err != nil {
			return err
		}
		for r := range g.Size() {
			if bytes.Count(all[r*part:][:part], []byte{byte(i + r)}) != part {
				return fmt.Errorf("AllGather %d: the part of rank %d is wrong", i, r)
			}
		}
	}
	return nil
}

// forbid makes a system call fail in all threads, as a container's seccomp profile does.
func forbid(call int) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(call), Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errors.Join(err, errno)
	}
	return err
}

func TestRankKilledOrFrozenInsideSharedMemory(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		signal    syscall.Signal
		work      order
		victim    int
		survivors []int
	}{
		{syscall.SIGKILL, order{Do: "gather", Count: 1 << 30}, 0, []int{1, 2}},
		{syscall.SIGSTOP, order{Do: "gather", Count: 1 << 30}, 1, []int{0, 2}},
		{syscall.SIGSTOP, order{Do: "spin", Count: 500_000}, 0, []int{1, 2}},
	} {
		t.Run(fmt.Sprint(c.signal, " in ", c.work.Do), func(t *testing.T) {
			t.Parallel()
			all := newJob(t, 3).overSharedMemory().join()
			all.tell(c.work).until("operations go on", func(r reply) bool { return r.Stats.InMemory > 2 })
			victim, rest := all[c.victim], all.without(c.victim)
			victim.signal(c.signal)
			rest.lose(c.victim)
			rest.shrink(c.survivors...)
			if c.signal == syscall.SIGSTOP {
				rest.spin()
				victim.signal(syscall.SIGCONT)
				ranks{victim}.lose(c.victim)
				victim.refused(excluded)
				rest.halt()
			}
			rest.finish()
		})
	}
}

func TestSystemCallForbiddenInMidJob(t *testing.T) {
	t.Parallel()
	all := newJob(t, 3).overSharedMemory().set("BRAID_LOG", "info").join()
	all.tell(order{Do: "gather", Count: 4}).succeed()

	all[:1].tell(order{Do: "forbid", Count: unix.SYS_MEMFD_CREATE}).succeed()
	all.shrink(0, 1, 2)
	all[2].await("not used.*rank 0: memfd_create: operation not permitted")
	require.EqualValues(t, 4, all[2].poll().Stats.InMemory)
	all.finish()
}

// The ranks can write to no file system at all, so they leave nothing in one.
func TestSharedMemoryNeedsNoFilesAndLeavesNoSocket(t *testing.T) {
	need.Root(t)
	t.Parallel()
	j := newJob(t, 2).overSharedMemory()
	j.wrapper = []string{need.Program(t, "unshare"), "--mount", "sh", "-c",
		`mount -t tmpfs -o ro none /dev/shm && mount -o remount,bind,ro / && exec "$0"`}
	all := j.join()
	require.EqualValues(t, 1, all.sum()[1].Stats.InMemory)
	listeners := listenersOf(t, all)
	require.Len(t, listeners, 2)
	for _, r := range all {
		r.kill()
	}
	sockets, err := os.ReadFile("/proc/net/unix")
	require.NoError(t, err)
	for _, name := range listeners {
		require.NotContains(t, string(sockets), name)
	}
}

func listenersOf(t *testing.T, all ranks) (names []string) {
	sockets, err := os.ReadFile("/proc/net/unix")
	require.NoError(t, err)
	for _, r := range all {
		fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", r.cmd.Process.Pid))
		for _, fd := range fds {
			target, _ := os.Readlink(fd)
			listener := regexp.MustCompile(`01 +` + regexp.QuoteMeta(strings.Trim(target, "socket:[]")) + ` (@braid/shm/\w+)`)
			if found := listener.FindSubmatch(sockets); found != nil {
				names = append(names, string(found[1]))
			}
		}
	}
	return names
}

func TestRanksOfOneHostUseRingsAcrossEpochs(t *testing.T) {
	s := newSite(t, star(2))
	s.size, s.hosts = 5, append(s.hosts[:2:2], s.Hosts[0], s.Hosts[1], s.Hosts[0])
	all := s.overSharedMemory().set("BRAID_WORLD_SIZE", 5).set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0])).join()
	useRings := func(all ranks) {
		all.spin()
		for _, r := range all {
			from := r.poll().Stats.Shared
			ranks{r}.until("rings carry packets", func(r reply) bool { return r.Stats.Shared > from+100 && r.Stats.InMemory == 0 })
		}
	}
	useRings(all)
	all[2].kill()
	rest := all.without(2)
	rest.lose(2)
	rest.shrink(0, 1, 3, 4)
	rest = rest.admit(s.start(2, "BRAID_REPLACEMENT=1"))
	useRings(rest)
	rest.halt()
	rest.finish()
}
