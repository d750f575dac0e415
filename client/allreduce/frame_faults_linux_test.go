package allreduce_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
)

const asSwitch = "TEST_AS_SWITCH"

// With asSwitch set, the test program is a switchd that says its address, and ends with its standard input.
func init() {
	if os.Getenv(asSwitch) == "" {
		return
	}
	s, err := server.Listen(server.Config{})
	if err != nil {
		panic(err)
	}
	fmt.Println(s.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// throughProcess adds a switch that can be sent signals.
func (j *job) throughProcess() *os.Process {
	program, err := os.Executable()
	require.NoError(j.t, err)
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), asSwitch+"=1")
	_, noInput := cmd.StdinPipe()
	output, noOutput := cmd.StdoutPipe()
	require.NoError(j.t, errors.Join(noInput, noOutput, cmd.Start()))
	j.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	addr, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(j.t, err)
	j.Switch = strings.TrimPrefix(j.Switch+","+strings.TrimSpace(addr), ",")
	return cmd.Process
}

// amidSums causes a fault while each rank has sums in flight: when rank 0 has completed the first, and before it starts
// the last.
func (all groups) amidSums(t *testing.T, fault func()) []error {
	return all.each(func(g *allreduce.Group) error {
		return overlappedSums(t, g, 10, func(first *allreduce.Request) {
			if g.Rank() == 0 {
				<-first.Done()
				fault()
			}
		})
	})
}

func TestFramesOutliveAKilledSwitch(t *testing.T) {
	forFramings(t, 4, func(t *testing.T, j *job, f framing) {
		doomed := j.throughProcess()
		if f == onlyStreams { // it allows no direct stream
			j.through(server.Config{})
		}
		all, left := f.join(j), strings.Count(j.Switch, ",")
		all.awaitSwitches(t, left+1)
		require.NoError(t, errors.Join(all.amidSums(t, func() { _ = doomed.Kill() })...))
		all.awaitSwitches(t, left)
		f.route.Direct = left == 0
		all.awaitFrames(t, f.route)
	}, onlyStreams, switchedStreams, switchedSegments)
}

func TestStreamsAloneGoDirectlyAfterTheirLastSwitch(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	doomed, all := j.throughProcess(), onlyStreams.join(j)
	require.NoError(t, errors.Join(all.amidSums(t, func() { _ = doomed.Kill() })...))
	all.awaitSwitches(t, 0)
	before := all[1].Stats()
	all.sum(t, large)
	require.Greater(t, all[1].Stats().Frames, before.Frames)
	require.Equal(t, before.Streamed, all[1].Stats().Streamed, "tcp is excluded")
}

func TestPausedSwitchIsNotFled(t *testing.T) {
	forFramings(t, 3, func(t *testing.T, j *job, f framing) {
		paused := j.throughProcess()
		all := f.join(j)
		losses := func() (n uint64) {
			for _, g := range all {
				n += g.Stats().SwitchFailures + g.StreamsLost()
			}
			return n
		}
		// A loaded machine may stretch a pause into a failure, but not every one.
		until(t, "a pause costs no session and no stream", func() bool {
			all.awaitFrames(t, f.route)
			before := losses()
			var resumed sync.WaitGroup
			errs := all.amidSums(t, func() {
				_ = paused.Signal(unix.SIGSTOP)
				resumed.Go(func() {
					time.Sleep(250 * time.Millisecond)
					_ = paused.Signal(unix.SIGCONT)
				})
			})
			resumed.Wait()
			require.NoError(t, errors.Join(errs...))
			all.awaitMerging(t, f.route)
			return losses() == before
		})
	}, onlyStreams, switchedStreams, switchedSegments)
}

func acceptedAt(fd int, listeners []netip.AddrPort) bool {
	var local netip.AddrPort
	name, _ := unix.Getsockname(fd)
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		local = netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		local = netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	if !slices.Contains(listeners, local) {
		return false
	}
	kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	_, unconnected := unix.Getpeername(fd)
	return kind == unix.SOCK_STREAM && unconnected == nil
}

// resetConnections has the kernel reset those that the job's ranks and its switch have accepted in this process.
func (j *job) resetConnections() {
	listeners := []netip.AddrPort{netip.MustParseAddrPort(j.Switch)}
	for _, rail := range regexp.MustCompile(`lo/(127\.0\.0\.1:\d+)`).FindAllStringSubmatch(j.log.String(), -1) {
		listeners = append(listeners, netip.MustParseAddrPort(rail[1]))
	}
	files, _ := os.ReadDir("/proc/self/fd")
	for _, file := range files {
		theirs, _ := strconv.Atoi(file.Name())
		if !acceptedAt(theirs, listeners) {
			continue
		}
		fd, _ := unix.FcntlInt(uintptr(theirs), unix.F_DUPFD_CLOEXEC, 0)
		if acceptedAt(fd, listeners) { // the number may have gone to another test's socket
			nowhere := unix.RawSockaddr{Family: unix.AF_UNSPEC}
			_, _, _ = unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&nowhere)), unsafe.Sizeof(nowhere))
		}
		_ = unix.Close(fd)
	}
}

func TestFramesOutliveResetConnections(t *testing.T) {
	t.Parallel()
	for _, encrypt := range []bool{false, true} {
		t.Run(fmt.Sprint("encrypt=", encrypt), func(t *testing.T) {
			forFramings(t, 4, func(t *testing.T, j *job, f framing) {
				j.KeyFile, j.Encrypt = keyFile(t, "a key for a job that is reset"), encrypt
				j.through(server.Config{KeyFile: j.KeyFile, Encrypt: encrypt})
				all := f.join(j)
				require.NoError(t, errors.Join(all.amidSums(t, j.resetConnections)...))
				require.Eventually(t, func() bool { return all[1].StreamsLost() > 0 }, patience, tick)
				until(t, "streams are dialled again", func() bool {
					time.Sleep(10 * tick)
					return all.framed(f.route, func() { all.sum(t, large) }) == len(all)
				})
			}, onlyStreams, onlyTCP, switchedStreams)
		})
	}
}
