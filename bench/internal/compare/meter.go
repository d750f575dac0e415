package compare

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
)

const (
	metricsPort = "7402" // free in any new namespace
	metricsFlag = "--http=:" + metricsPort

	// switchd answers from its last sample for keepFactor times as long as that took, within these limits.
	keepFactor, minKeep, maxKeep = 50, 200 * time.Millisecond, 2 * time.Second

	settling = 50 * time.Millisecond // for the other ranks' blocks of the barrier that they wait in
)

// meterFlags tell a Rank where the switches are.
func meterFlags(f *cluster.Fabric) (flags []string) {
	for _, node := range f.Nodes() {
		flags = append(flags, fmt.Sprint("--switch-pid=", f.PID(node)),
			"--switch-metrics=http://"+net.JoinHostPort(node.Addr.String(), metricsPort)+"/metrics")
	}
	return flags
}

// A meter follows the switches from inside a rank, since only ranks know when a span begins and ends.
type meter struct {
	pids  []int
	urls  []string
	stale time.Time // from then on, every switch takes a new sample
	readings
}

// readings are of all switches together.
type readings struct {
	CPU    []time.Duration // used in each round
	Intake []int64         // bytes of partials taken in so far: before and after each shape that hasIntake
}

func readingsFile(dir string) string { return filepath.Join(dir, "switches") }

func (m *meter) write(dir string) error {
	if len(m.pids) == 0 {
		return nil
	}
	text, err := json.Marshal(m.readings)
	if err != nil {
		return err
	}
	return os.WriteFile(readingsFile(dir), text, 0o600)
}

// around wraps the two barriers of one round. No rank has begun before this one enters the first, and all
// have finished when it leaves the second.
func (m *meter) around(barrier func(context.Context) error) func(context.Context) error {
	var start time.Duration
	begun := false
	return func(ctx context.Context) (err error) {
		if !begun {
			begun = true
			if start, err = m.cpu(); err != nil {
				return err
			}
			return barrier(ctx)
		}
		if err := barrier(ctx); err != nil {
			return err
		}
		end, err := m.cpu()
		m.CPU = append(m.CPU, end-start)
		return err
	}
}

func (m *meter) cpu() (sum time.Duration, err error) {
	for _, pid := range m.pids {
		used, err := child.CPU(pid)
		if err != nil {
			return 0, fmt.Errorf("switchd: %w", err)
		}
		sum += used
	}
	return sum, nil
}

func (m *meter) countIntake(ctx context.Context) error {
	if len(m.urls) == 0 {
		return nil
	}
	time.Sleep(max(time.Until(m.stale), settling))
	start := time.Now()
	var sum int64
	for _, url := range m.urls {
		bytes, err := fetchIntake(ctx, url)
		if err != nil {
			return fmt.Errorf("reading the intake of the switchd at %s: %w", url, err)
		}
		sum += bytes
	}
	m.Intake = append(m.Intake, sum)
	m.stale = time.Now().Add(min(max(keepFactor*time.Since(start), minKeep), maxKeep))
	return nil
}

// metricsClient uses no proxy, and keeps no connection that would wake a switchd in a timed span.
var metricsClient = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 30 * time.Second}

var intakeMetric = regexp.MustCompile(`(?m)^braid_received_block_bytes_total (\S+)$`)

func fetchIntake(ctx context.Context, url string) (int64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := metricsClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	match := intakeMetric.FindSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("its answer, %s, has no received_block_bytes_total", response.Status)
	}
	bytes, err := strconv.ParseFloat(string(match[1]), 64)
	return int64(bytes), err
}
