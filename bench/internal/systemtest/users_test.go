package systemtest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/wire"
)

// A machine has a /dev/shm and a /tmp of its own, and the programs where its users can run them.
type machine struct {
	t   *testing.T
	dir string
}

const alice, bob = 61001, 61002

func newMachine(t *testing.T) machine {
	need.Root(t)
	need.Program(t, "setpriv")
	need.Program(t, "unshare")
	m := machine{t, t.TempDir()}
	self, err := os.Executable()
	require.NoError(t, err)
	m.shell(fmt.Sprintf("mkdir -m 1777 shm tmp; cp %q tmp/puppet; cp %q tmp/switchd; chmod 755 tmp/*", self, switchdPath))
	return m
}

func (m machine) shell(script string) {
	p := newProcess(m.t, "shell", nil, "sh", "-ec", script)
	p.cmd.Dir = m.dir
	p.start()
	require.Zero(m.t, p.exitCode())
}

// command runs a program as a user with no home. Arguments after it are the program's.
func (m machine) command(user int, mountOptions, program string) []string {
	script := fmt.Sprintf(`mount -o %[1]s %[2]q /dev/shm; mount -o %[1]s %[3]q /tmp; cd /
		exec setpriv --reuid %[4]d --regid %[4]d --clear-groups --pdeathsig KILL /tmp/%[5]s "$@"`,
		mountOptions, filepath.Join(m.dir, "shm"), filepath.Join(m.dir, "tmp"), user, program)
	return []string{"unshare", "--mount", "sh", "-ec", script, "sh"}
}

func (m machine) switchd(user int) *switchd { return m.switchdAt(user, freeAddress(m.t)) }

func (m machine) switchdAt(user int, addr string) *switchd {
	argv := append(m.command(user, "bind", "switchd"), "--listen", addr)
	p := newProcess(m.t, "switchd", nil, argv[0], argv[1:]...)
	p.start()
	return &switchd{p, p.await(`listening on (\S+)\n`)[1]}
}

// rank starts a rank whose variables point to no place that another rank's do.
func (m machine) rank(j *job, user, i int) *rank {
	own := *j
	own.wrapper, own.env = m.command(user, "bind", "puppet"), slices.Clone(j.env)
	for _, name := range []string{"HOME", "TMPDIR", "XDG_RUNTIME_DIR"} {
		own.set(name, fmt.Sprint("/nowhere/", rand.Uint64()))
	}
	return own.start(i, fmt.Sprint("BRAID_RANK=", i))
}

func (r *rank) keptOut() {
	r.t.Helper()
	require.Regexp(r.t, "wrong key.* one user", r.reply().Err)
}

func (all ranks) joinAndFinish() {
	all[0].t.Helper()
	all.succeed()
	all.finish()
}

func TestAnotherUserCannotJoin(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(machine, *job){
		"switch":     func(m machine, j *job) { j.set("BRAID_SWITCH", m.switchd(alice).addr) },
		"rendezvous": func(m machine, j *job) { j.set("BRAID_RENDEZVOUS", freeAddress(m.t)) },
		"ticket":     func(m machine, j *job) { j.set(ticketFile, "/tmp/ticket") },
	} {
		for _, transport := range []string{"^shm", "tcp"} {
			t.Run(name+" "+transport, func(t *testing.T) {
				t.Parallel()
				m, j := newMachine(t), newJob(t, 2).set("BRAID_TRANSPORT", transport)
				arrange(m, j)
				first := m.rank(j, alice, 0)
				m.rank(j, bob, 1).keptOut()
				j.set("BRAID_INSECURE", 1)
				m.rank(j, bob, 1).keptOut()
				j.set("BRAID_INSECURE", 0)
				ranks{first, m.rank(j, alice, 1)}.joinAndFinish()
			})
		}
	}
}

func TestAnotherUsersSwitchIsNotUsed(t *testing.T) {
	t.Parallel()
	m, j := newMachine(t), newJob(t, 2)
	j.set("BRAID_SWITCH", m.switchd(bob).addr)
	m.rank(j, alice, 0).keptOut()

	j.set("BRAID_RENDEZVOUS", freeAddress(t))
	all := ranks{m.rank(j, alice, 0), m.rank(j, alice, 1)}
	all.succeed()
	for i, got := range all.sum() {
		require.Zero(t, got.Stats.Switches)
		all[i].await("going on without a switch")
	}
}

func TestAnotherUsersSwitchTakesThePortInMidJob(t *testing.T) {
	t.Parallel()
	m, j := newMachine(t), newJob(t, 2)
	own := m.switchd(alice)
	j.set("BRAID_SWITCH", own.addr)
	all := ranks{m.rank(j, alice, 0), m.rank(j, alice, 1)}
	all.succeed()
	all.useSwitches(1)
	own.kill()
	all.useSwitches(0)
	other := m.switchdAt(bob, own.addr)
	time.Sleep(deadAfter) // a switch of its own would be back in use by now
	all.sum()
	other.signal(syscall.SIGTERM)
	other.await(`msg=stopped partials=0 .*wrong key:[1-9]`)
	require.Zero(t, other.exitCode())
	m.switchdAt(alice, own.addr)
	all.useSwitches(1)
	all.finish()
}

func TestAnotherUserHoldsTheRendezvous(t *testing.T) {
	t.Parallel()
	m, j := newMachine(t), newJob(t, 2).set("BRAID_RENDEZVOUS", freeAddress(t))
	m.rank(j, bob, 0).await("still waiting for rank 1")
	m.rank(j, alice, 1).keptOut()
	require.Regexp(t, "wrong key|address already in use", m.rank(j, alice, 0).reply().Err)
}

func TestKeyOutlastsSquattersAndCleaners(t *testing.T) {
	t.Parallel()
	m, j := newMachine(t), newJob(t, 2)
	m.shell(fmt.Sprintf(`for d in shm tmp; do
		printf '%%064d\n' 0 >$d/braid-%[1]d.key; ln -s braid-%[1]d.key $d/braid-%[1]d.1.key; mkfifo $d/braid-%[1]d.2.key
		chown -h %[2]d $d/braid-*; done`, alice, bob))
	j.set("BRAID_SWITCH", m.switchd(alice).addr)
	m.shell("printf '%064d' 0 >tmp/guess")
	j.set("BRAID_KEY_FILE", "/tmp/guess")
	m.rank(j, bob, 0).keptOut()
	j.set("BRAID_KEY_FILE", "")
	for _, cleaned := range []string{"shm", "tmp"} {
		m.shell(fmt.Sprintf("find %s -user %d -delete", cleaned, alice))
		ranks{m.rank(j, alice, 0), m.rank(j, alice, 1)}.joinAndFinish()
	}
}

func TestLocalMeetingNeedsNowhereToWrite(t *testing.T) {
	t.Parallel()
	m, j := newMachine(t), newJob(t, 2).overSharedMemory()
	j.wrapper = m.command(alice, "bind,ro", "puppet")
	j.join().finish()
	got := j.set("BRAID_RENDEZVOUS", freeAddress(t)).start(0, "BRAID_RANK=0").reply()
	require.Regexp(t, "(?s)BRAID_KEY_FILE: .*read-only file system", got.Err)
}

// Rank 0's nonce is what admits to a job that meets on the local socket.
func TestNoSocketIsNamedAfterTheNonce(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "ticket")
	all := newJob(t, 2).overSharedMemory().set(ticketFile, path).join()
	names, err := os.ReadFile("/proc/net/unix")
	require.NoError(t, err)
	require.Contains(t, string(names), "@braid/shm/")
	require.NotContains(t, string(names), fmt.Sprintf("%016x", nonceIn(t, path)))
	all.finish()
}

func nonceIn(t *testing.T, ticketPath string) uint64 {
	ticket, err := os.ReadFile(ticketPath)
	require.NoError(t, err)
	h, err := wire.ParseHandshake(ticket)
	require.NoError(t, err)
	return uint64(h.Message.(*wire.Found).Owner.Nonce)
}
