//go:build system || peers

package launchtest

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/internal/testing/need"
)

const (
	patience = 2 * time.Minute // only a hang takes this long
	tick     = 20 * time.Millisecond
)

// A cluster is hosts h0, h1 and so on round a switch, leaf0. All have one key, and know each other's names.
type cluster struct {
	*testnet.Network
	dir  string
	self string   // the test binary
	env  []string // of every program
}

// viaSwitch points ranks to the cluster's switchd.
const viaSwitch = "BRAID_SWITCH=leaf0:7400"

func newCluster(t *testing.T, shape testnet.Config) *cluster {
	need.Program(t, "unshare")
	dir := t.TempDir() // removed after the network, and its processes, have gone
	c := &cluster{Network: testnet.ForTest(t, shape), dir: dir}
	var err error
	c.self, err = os.Executable()
	require.NoError(t, err)
	key := c.write(t, "key", rand.Text())
	c.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "BRAID_KEY_FILE=" + key}
	for _, node := range c.Nodes() {
		c.setHosts(t, node, "")
		require.NoError(t, node.SetEtcFile("resolv.conf", "nameserver 127.0.0.1\n"))
	}
	c.start(t, c.Leaves[0], c.self, "switch", "0.0.0.0:7400", key)
	return c
}

// setHosts writes a node's /etc/hosts. As on Debian, a host's own name is a loopback address to itself.
func (c *cluster) setHosts(t *testing.T, node *testnet.Node, more string) {
	text := "127.0.0.1 localhost\n" + more
	for _, other := range c.Nodes() {
		if other == node && slices.Contains(c.Hosts, node) {
			text += "127.0.1.1 " + other.Name + "\n"
		} else {
			text += other.Addr.String() + " " + other.Name + "\n"
		}
	}
	require.NoError(t, node.SetEtcFile("hosts", text))
}

func (c *cluster) write(t *testing.T, name, text string) string {
	path := filepath.Join(c.dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o700))
	return path
}

// login is a command line that runs the words after it on a node, under the node's host name.
func login(node *testnet.Node) []string {
	return node.Argv("unshare", "--uts", "sh", "-c", `hostname "$0" && exec env "$@"`, node.Name)
}

// A run is a command that has been started.
type run struct {
	*child.Process
	t      *testing.T
	mu     sync.Mutex
	output bytes.Buffer
}

// start runs a command on a node until the end of the test. It may begin with NAME=VALUE words.
func (c *cluster) start(t *testing.T, node *testnet.Node, words ...string) *run {
	r, argv := &run{t: t}, append(login(node), words...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = c.env, c.dir, r, r
	var err error
	r.Process, err = child.Start(node.Name+": "+strings.Join(words, " "), cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		r.Kill()
		if t.Failed() {
			t.Logf("%s\n%s", r.Name, r.text())
		}
	})
	return r
}

func (r *run) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output.Write(p)
}

func (r *run) text() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output.String()
}

func (r *run) ended() bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

func (r *run) wait() error {
	select {
	case <-r.Done():
		return r.Wait()
	case <-time.After(patience):
		require.FailNow(r.t, "it hangs", r.Name)
		return nil
	}
}

// says waits until the command has printed some words.
func (r *run) says(words string) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return r.ended() || strings.Contains(r.text(), words) }, patience, tick, r.Name)
	require.Contains(r.t, r.text(), words)
}

// finishes checks which ranks finished where, given as "0/2@h0 1/2@h1".
func (r *run) finishes(want string) {
	r.t.Helper()
	require.NoError(r.t, r.wait())
	var got []string
	for _, match := range regexp.MustCompile(`done (\d+/\d+@\w+)`).FindAllStringSubmatch(r.text(), -1) {
		got = append(got, match[1])
	}
	require.ElementsMatch(r.t, strings.Fields(want), got)
}

func (r *run) fails(words string) {
	r.t.Helper()
	require.Error(r.t, r.wait())
	require.Contains(r.t, r.text(), words)
}

// rank is the command line of a rank of the job with the given tag.
func (c *cluster) rank(tag int, steps ...string) []string {
	return append([]string{c.self, "rank", fmt.Sprint(tag)}, steps...)
}

// line joins words, given singly, as slices, or several in a string.
func line(parts ...any) (words []string) {
	for _, part := range parts {
		if slice, ok := part.([]string); ok {
			words = append(words, slice...)
		} else {
			words = append(words, strings.Fields(fmt.Sprint(part))...)
		}
	}
	return words
}

// together lets the ranks that hold at dir go on once so many are there, which shows that their jobs ran at once.
func together(t *testing.T, dir string, ranks int, runs ...*run) {
	t.Helper()
	var held []os.DirEntry
	require.Eventually(t, func() bool {
		held, _ = os.ReadDir(dir)
		return len(held) == ranks || slices.ContainsFunc(runs, (*run).ended)
	}, patience, tick)
	require.Len(t, held, ranks)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
}
