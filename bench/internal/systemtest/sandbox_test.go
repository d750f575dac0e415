package systemtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// inSandbox is the variable that holds a puppet's refusal. Given arguments, the puppet becomes that command.
const inSandbox = "SYSTEMTEST_REFUSE"

// A refusal is a system call that fails with EPERM, if its arguments have the values given for their positions.
type refusal struct {
	Call uint32
	Args map[uint32]uint32
}

func socketOption(call, level, name uint32) refusal {
	return refusal{call, map[uint32]uint32{1: level, 2: name}}
}

func (r refusal) String() string {
	text, _ := json.Marshal(r)
	return string(text)
}

func (r refusal) install() error {
	const argsAt = 16 // in the kernel's seccomp_data
	want := map[uint32]uint32{0: r.Call}
	for i, value := range r.Args {
		want[argsAt+8*i] = value
	}
	var filter []unix.SockFilter
	for offset, value := range want {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)})
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errors.Join(err, errno)
	}
	return err
}

func enterSandbox() {
	text := os.Getenv(inSandbox)
	if text == "" {
		return
	}
	if c, err := net.ListenPacket("udp", "127.0.0.1:0"); err == nil { // Go itself cannot start its poller without epoll_ctl
		_ = c.Close()
	}
	var r refusal
	err := json.Unmarshal([]byte(text), &r)
	if err == nil {
		err = r.install()
	}
	if err == nil && len(os.Args) > 1 {
		err = syscall.Exec(os.Args[1], os.Args[1:], nil)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// sandboxedSwitch is withSwitch for a switchd that meets a refusal.
func (j *job) sandboxedSwitch(r refusal) *switchd {
	self, err := os.Executable()
	require.NoError(j.t, err)
	p := newProcess(j.t, "switchd", nil, self, switchdPath, "--listen", freeAddress(j.t))
	p.cmd.Env = append(p.cmd.Env, asPuppet+"=1", fmt.Sprint(inSandbox, "=", r))
	p.start()
	s := &switchd{p, p.await(`listening on (\S+)\n`)[1]}
	j.set("BRAID_SWITCH", s.addr)
	return s
}

func TestAJobGoesOnWhenItsWaitingIsRefused(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]int{"epoll_ctl": unix.SYS_EPOLL_CTL, "timerfd_settime": unix.SYS_TIMERFD_SETTIME} {
		for _, transport := range []string{"direct", "tcp"} {
			t.Run(name+" "+transport, func(t *testing.T) {
				t.Parallel()
				all := newJob(t, 3).set("BRAID_TRANSPORT", transport).join()
				all.sum()
				all.tell(order{Do: "forbid", Count: call}).succeed()
				all.tell(order{Do: "barriers", Count: 20}).succeed() // small calls, which poll
				all.tell(order{Do: "sum", Count: 1_000_000}).succeed()
				all[2].kill()
				all[:2].tell(order{Do: "sum"}).lose(2) // by a timer
				all[:2].shrink(0, 1)
				all[:2].finish()
			})
		}
	}
}

func TestRanksAndSwitchdStartWhereTheirWaitingIsRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ rank, switchd refusal }{
		"epoll_ctl":       {refusal{Call: unix.SYS_EPOLL_CTL}, refusal{unix.SYS_EPOLL_CTL, map[uint32]uint32{1: unix.EPOLL_CTL_MOD}}},
		"timerfd_create":  {refusal{Call: unix.SYS_TIMERFD_CREATE}, refusal{Call: unix.SYS_TIMERFD_CREATE}},
		"timerfd_settime": {refusal{Call: unix.SYS_TIMERFD_SETTIME}, refusal{Call: unix.SYS_TIMERFD_SETTIME}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, 3).set(inSandbox, c.rank)
			s := j.sandboxedSwitch(c.switchd)
			all := j.join()
			all.useSwitches(1)
			all.tell(order{Do: "barriers", Count: 20}).succeed() // small calls, which poll
			all.finish()
			s.stop()
			require.Contains(t, all[0].output.String(), "operation not permitted")
		})
	}
}

func TestRanksDoWithoutOptionalSystemCalls(t *testing.T) {
	t.Parallel()
	const set, get = unix.SYS_SETSOCKOPT, unix.SYS_GETSOCKOPT
	for name, r := range map[string]refusal{
		"IP_MTU_DISCOVER":   socketOption(set, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER),
		"IPV6_MTU_DISCOVER": socketOption(set, unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER),
		"IPV6_RECVPKTINFO":  socketOption(set, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO),
		"SO_RCVBUF":         socketOption(get, unix.SOL_SOCKET, unix.SO_RCVBUF),
		"every setsockopt":  {Call: set},
		"IPv6":              {unix.SYS_SOCKET, map[uint32]uint32{0: unix.AF_INET6}},
		"netlink":           {unix.SYS_SOCKET, map[uint32]uint32{0: unix.AF_NETLINK}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(2))
			s.set(inSandbox, r).set("BRAID_RENDEZVOUS", s.nameFirstHost())
			if name == "netlink" || name == "every setsockopt" { // then only routes show a rank which address is its own
				s.set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0]))
			}
			s.join().finish()
		})
	}
}

func TestTCPNeedsNothingOfUDP(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		refusal
		transport string
	}{
		"IP_MTU_DISCOVER": {socketOption(unix.SYS_SETSOCKOPT, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER), "tcp"},
		"sendmmsg":        {refusal{Call: unix.SYS_SENDMMSG}, "^shm"},
		"recvmmsg":        {refusal{Call: unix.SYS_RECVMMSG}, "^shm"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newJob(t, 2).set(inSandbox, c.refusal).set("BRAID_TRANSPORT", c.transport).set("BRAID_DEAD_AFTER", 3*deadAfter).join().finish()
		})
	}
}

func TestSwitchdDoesWithoutSharingItsPort(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	s := j.sandboxedSwitch(socketOption(unix.SYS_SETSOCKOPT, unix.SOL_SOCKET, unix.SO_REUSEPORT))
	all := j.join()
	all.useSwitches(1)
	all.finish()
	s.stop()
}
