package systemtest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// deadAfter is short, so that tests end, and yet far longer than a busy machine leaves a process waiting.
const deadAfter = 2 * time.Second

// A job starts puppets that share an environment.
type job struct {
	t       *testing.T
	size    int
	env     []string
	hosts   []*testnet.Node // by rank; nil for loopback
	wrapper []string        // a command that executes the puppet, if any
}

func newJob(t *testing.T, size int) *job {
	j := (&job{t: t, size: size}).set("BRAID_TRANSPORT", "^shm") // unless it is told to use shared memory
	return j.set(asPuppet, 1).set("BRAID_JOB", rand.Uint64()).set("BRAID_WORLD_SIZE", size).set("BRAID_DEAD_AFTER", deadAfter)
}

func (j *job) set(name string, value any) *job {
	j.env = append(j.env, fmt.Sprint(name, "=", value))
	return j
}

func (j *job) withSwitch() *switchd {
	s := startSwitchd(j.t, nil, freeAddress(j.t))
	j.set("BRAID_SWITCH", s.addr)
	return s
}

// everyMeeting runs a test for each way in which ranks on loopback find each other.
func everyMeeting(t *testing.T, size int, test func(*testing.T, *job)) {
	t.Parallel()
	for name, arrange := range map[string]func(*job){
		"switch":        func(j *job) { j.withSwitch() },
		"rendezvous":    func(j *job) { j.set("BRAID_RENDEZVOUS", freeAddress(j.t)) },
		"local":         func(*job) {},
		"shared memory": func(j *job) { j.overSharedMemory() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, size)
			arrange(j)
			test(t, j)
		})
	}
}

// freeAddress returns a loopback address of the test's own, with a port below those that the kernel hands out,
// so that it stays free while its owner is down.
func freeAddress(t *testing.T) string {
	var err error
	for range 100 {
		var c net.PacketConn
		addr := fmt.Sprintf("127.%d.%d.%d:%d", 2+rand.N(250), rand.N(255), 1+rand.N(250), 20000+rand.N(10000))
		if c, err = net.ListenPacket("udp", addr); err == nil {
			require.NoError(t, c.Close())
			return addr
		}
	}
	t.Fatal(err)
	return ""
}

// A rank is the test's end of a puppet.
type rank struct {
	*process
	orders         *json.Encoder
	replies, polls chan reply
}

// start starts a puppet on the host of rank i, and tells it to join.
func (j *job) start(i int, role string) *rank {
	var node *testnet.Node
	if j.hosts != nil {
		node = j.hosts[i]
	}
	self, err := os.Executable()
	require.NoError(j.t, err)
	argv := append(slices.Clone(j.wrapper), self)
	r := &rank{process: newProcess(j.t, role, node, argv[0], argv[1:]...), replies: make(chan reply, 16), polls: make(chan reply, 1)}
	r.cmd.Env, r.cmd.Stdout = append(slices.Concat(r.cmd.Env, j.env), role), nil
	in, err := r.cmd.StdinPipe()
	require.NoError(j.t, err)
	out, err := r.cmd.StdoutPipe()
	require.NoError(j.t, err)
	r.start()
	go r.listen(json.NewDecoder(out))
	r.orders = json.NewEncoder(in)
	r.tell(order{Do: "join"})
	return r
}

func (r *rank) listen(out *json.Decoder) {
	for {
		var got reply
		switch err := out.Decode(&got); {
		case err != nil:
			return
		case got.To == "stats":
			r.polls <- got
		default:
			r.replies <- got
		}
	}
}

func (r *rank) tell(o order) { require.NoError(r.t, r.orders.Encode(o), r.name) }

func (r *rank) receive(from <-chan reply) (got reply) {
	r.t.Helper()
	select {
	case got = <-from:
	case <-r.ended:
		r.t.Fatalf("%s has ended: %v", r.name, r.cmd.ProcessState)
	case <-time.After(patience):
		r.hangs()
	}
	return got
}

func (r *rank) reply() reply {
	r.t.Helper()
	return r.receive(r.replies)
}

func (r *rank) do(what string) reply {
	r.t.Helper()
	r.tell(order{Do: what})
	return r.reply()
}

func (r *rank) poll() reply {
	r.tell(order{Do: "stats"})
	return r.receive(r.polls)
}

type ranks []*rank

func (j *job) launch() (all ranks) {
	for i := range j.size {
		all = append(all, j.start(i, fmt.Sprint("BRAID_RANK=", i)))
	}
	return all
}

func (j *job) join() ranks {
	j.t.Helper()
	all := j.launch()
	all.succeed()
	return all
}

func (all ranks) without(gone ...int) (rest ranks) {
	for i, r := range all {
		if !slices.Contains(gone, i) {
			rest = append(rest, r)
		}
	}
	return rest
}

func (all ranks) tell(o order) ranks {
	for _, r := range all {
		r.tell(o)
	}
	return all
}

func (all ranks) succeed() (replies []reply) {
	all[0].t.Helper()
	for _, r := range all {
		got := r.reply()
		require.Empty(r.t, got.Err, "%s: %s", r.name, got.To)
		replies = append(replies, got)
	}
	return replies
}

func (all ranks) do(what string) []reply {
	all[0].t.Helper()
	return all.tell(order{Do: what}).succeed()
}

func (all ranks) sum() []reply {
	all[0].t.Helper()
	return all.tell(order{Do: "sum", Count: 100_000}).succeed()
}

// spin sums back to back until halt or an error, and returns once that is under way.
func (all ranks) spin() {
	all.tell(order{Do: "spin", Count: 50_000}).advance()
}

// advance waits until spinning ranks have finished a sum that began after now.
func (all ranks) advance() {
	from := all[0].poll().Stats.Operations
	all.until("sums go on", func(r reply) bool { return r.Stats.Operations > from+1 })
}

func (all ranks) halt() []reply {
	all[0].t.Helper()
	all[0].tell(order{Do: "halt"})
	return all.succeed()
}

func (all ranks) until(what string, happened func(reply) bool) {
	all[0].t.Helper()
	for _, r := range all {
		eventually(r.t, what, func() bool {
			if len(r.replies) > 0 {
				r.t.Fatalf("%s stopped before %s: %+v", r.name, what, r.reply())
			}
			return happened(r.poll())
		})
	}
}

func (all ranks) useSwitches(n int) {
	all[0].t.Helper()
	all.until(fmt.Sprint(n, " switches are in use"), func(r reply) bool { return r.Stats.Switches == n })
}

// lose checks that the order under way fails on every rank for the loss of some of the given ones.
func (all ranks) lose(gone ...int) {
	all[0].t.Helper()
	for _, r := range all {
		got := r.reply()
		require.NotNil(r.t, got.Lost, "%s: %s", r.name, got.Err)
		require.NotEmpty(r.t, got.Lost.Ranks)
		require.Subset(r.t, gone, got.Lost.Ranks, "%s: %s", r.name, got.Err)
		require.Regexp(r.t, fmt.Sprintf(`lost ranks? %d\b`, got.Lost.Ranks[0]), got.Err)
	}
}

// become checks that the Shrink or Grow under way makes these ranks a working group, with these old numbers.
func (all ranks) become(old ...int) {
	t := all[0].t
	t.Helper()
	replies := all.succeed()
	for i, got := range replies {
		require.Equal(t, [2]int{i, len(all)}, [2]int{got.Rank, got.Size})
		if old[i] >= 0 {
			require.Equal(t, old, got.Origin.Ranks)
			require.Equal(t, replies[0].Origin.Incomplete, got.Origin.Incomplete)
		}
	}
	all.sum()
}

func (all ranks) shrink(old ...int) {
	all[0].t.Helper()
	all.tell(order{Do: "shrink"}).become(old...)
}

// finish checks that the ranks can still sum, and that they close without leaks.
func (all ranks) finish() {
	all[0].t.Helper()
	all.tell(order{Do: "sum", Count: 1000}).succeed() // a switch in use gets this one, whichever way large sums go
	all.sum()
	all.do("close")
}

// refused checks that a rank which is not part of the next group hears so, and closes without leaks.
func (r *rank) refused(pattern string) {
	r.t.Helper()
	require.Regexp(r.t, pattern, r.do("shrink").Err, r.name)
	require.Empty(r.t, r.do("close").Err, r.name)
}
