package setting

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
)

// A StandIn is a variable that sites set for another library, and that gives its value to one of Braid's.
type StandIn struct {
	Theirs string
	Ours   string
	// Translate returns the value for Ours, or "" if theirs asks for nothing.
	Translate func(string) (string, error)
}

// StandIns lists them all. Of two for one variable, the first that asks for something wins.
//
// NCCL_IB_TC is not among them: it is the class that a site's switches make lossless for RoCE, in which a
// queue of Braid's packets would pause everybody's RDMA.
var StandIns = []StandIn{
	{"NCCL_DEBUG", "BRAID_LOG", choice("none=error version=warn warn=warn info=info abort=debug trace=debug")},
	{"GLOO_SOCKET_IFNAME", "BRAID_INTERFACES", wholeNames},
	{"NCCL_SOCKET_IFNAME", "BRAID_INTERFACES", interfaces},
	{"NCCL_IB_QPS_PER_CONNECTION", "BRAID_QPS", number(1, 128, hop.MaxQPs)},
	{"ACCL_IB_SPLIT_DATA_NUM", "BRAID_QPS", number(1, 128, hop.MaxQPs)},
	{"ACCL_IB_QPS_LOAD_BALANCE", "BRAID_STATIC_QPS", choice("0=1 1=")},
	{"NCCL_MIN_NCHANNELS", "BRAID_MIN_STRIPES", number(1, 1024, MaxStripes)},
	{"NCCL_IB_TIMEOUT", "BRAID_DEAD_AFTER", retryTime},
	{"NCCL_SHM_DISABLE", "BRAID_TRANSPORT", choice("0= 1=^shm")},
	{"OMPI_MCA_btl", "BRAID_TRANSPORT", sharedMemory},
	{"NCCL_IB_SL", "BRAID_SERVICE_LEVEL", number(0, 15, 15)},
	{"ACCL_C4_STATS_MODE", "BRAID_STATS", choice("conn=hop qp=qp none=off off=off")},
}

// MaxStripes is the largest value of BRAID_MIN_STRIPES, and the most channels that NCCL has.
const MaxStripes = 64

// The defaults of BRAID_TIMEOUT and BRAID_DEAD_AFTER.
const (
	DefaultTimeout   = 10 * time.Minute
	DefaultDeadAfter = 10 * time.Second
)

// choice takes pairs of their value, in any case, and ours.
func choice(pairs string) func(string) (string, error) {
	return func(value string) (string, error) {
		var known []string
		for pair := range strings.FieldsSeq(pairs) {
			theirs, ours, _ := strings.Cut(pair, "=")
			known = append(known, theirs)
			if strings.EqualFold(theirs, value) {
				return ours, nil
			}
		}
		return "", fmt.Errorf("it is not one of %s", strings.Join(known, ", "))
	}
}

// number takes their range, and our limit.
func number(least, most, limit int64) func(string) (string, error) {
	return func(value string) (string, error) {
		n, err := strconv.ParseInt(value, 0, 32) // NCCL takes 0x88 too
		if err != nil || n < least || n > most {
			return "", fmt.Errorf("it is not a number from %d to %d", least, most)
		}
		return strconv.FormatInt(min(n, limit), 10), nil
	}
}

// interfaces takes nothing from a choice of loopback alone, which serves one host anyway and would part several.
func interfaces(value string) (string, error) {
	_, err := ParseInterfaces(value)
	if name := strings.Trim(value, "=, "); name == "lo" || name == "lo0" {
		return "", nil
	}
	return value, err
}

func wholeNames(value string) (string, error) {
	if strings.ContainsAny(value, "^=") {
		return "", errors.New("it takes whole names with commas between them, and no ^ or =")
	}
	return interfaces("=" + value)
}

// retryTime is how long InfiniBand tries before it gives up: seven times 4.096 µs × 2^n, or for ever. A NIC
// answers however busy its host is, and a rank does not, so it can only lengthen the default. Nor does it make
// a dead rank be waited for longer than a late one.
func retryTime(value string) (string, error) {
	const longest = 31
	n, err := strconv.ParseUint(value, 0, 16)
	if err != nil {
		return "", errors.New("it is not a whole number")
	}
	if n == 0 || n > longest {
		n = longest
	}
	tries := 7 * 4096 * time.Nanosecond << n
	if tries <= DefaultDeadAfter {
		return "", nil
	}
	return min(tries, DefaultTimeout).Round(time.Millisecond).String(), nil
}

// sharedMemory reads a list of Open MPI's transports for one thing only.
func sharedMemory(value string) (string, error) {
	list, excludes := strings.CutPrefix(strings.ToLower(value), "^")
	names := List(strings.ReplaceAll(list, "^", ""))
	if len(names) == 0 || (slices.Contains(names, "sm") || slices.Contains(names, "vader")) != excludes {
		return "", nil
	}
	return "^shm", nil
}
