package addrconf

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/testing/need"
)

// Duplicate address detection holds the route back for as long as the test likes, where the work queue
// does so only now and then.
func TestAwaitOutlastsALateLocalRoute(t *testing.T) {
	need.Root(t)
	program := need.Program(t, "ip")
	ip := func(line string) string {
		said, err := exec.Command(program, strings.Fields(line)...).CombinedOutput()
		require.NoError(t, err, "%s", said)
		return string(said)
	}
	runtime.LockOSThread() // for good, so that the namespace ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		need.Lacking(t, "this needs a network namespace: ", err)
	}
	ip("link add near type veth peer name far")
	require.NoError(t, os.WriteFile("/proc/sys/net/ipv6/conf/near/router_solicitation_delay", []byte("0"), 0))
	require.NoError(t, os.WriteFile("/proc/sys/net/ipv6/neigh/near/retrans_time_ms", []byte("200"), 0))
	ip("link set near up")
	for i := range 3 {
		ip(fmt.Sprintf("addr add 2001:db8::%d/64 dev near", i+1))
	}
	missing, err := unrouted()
	require.NoError(t, err)
	require.Len(t, missing, 3, "with no carrier, detection has not begun")

	ip("link set far up")
	require.NoError(t, Await())
	require.Equal(t, 3, strings.Count(ip("-6 route show table local"), "local 2001:db8::"))
}
