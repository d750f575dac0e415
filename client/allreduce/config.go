package allreduce

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/text/quantity"
	"github.com/braid-collectives/braid/wire"
)

// Config says who a process is and where it meets the others. A field left zero is read from the variable
// named beside it. With neither Switch nor Rendezvous, the ranks of one user on one machine find each other,
// as do those of srun and torchrun on several. Some of NCCL's, Gloo's and Open MPI's variables stand in for Braid's:
// docs/settings.md lists them.
type Config struct {
	// Rank counts from 0 (BRAID_RANK), and is taken as given if WorldSize is not zero (BRAID_WORLD_SIZE).
	// Without those variables both come from the launcher; with no sign of one, the job has one rank.
	Rank, WorldSize int
	// Job tells this job from others that meet at the same place (BRAID_JOB). The default is the launcher's
	// name for the run. With neither, the ranks must have a rendezvous, or be goroutines of one process or children
	// of one parent: see docs/launchers.md.
	Job string
	// Replacement makes Join wait until the running job admits this process with Grow (BRAID_REPLACEMENT=1).
	// Rank and WorldSize are then ignored. JoinWith ignores the variable if it is given a WorldSize.
	Replacement bool

	// Switch is the host:port of a switchd, or a comma list of them (BRAID_SWITCH).
	Switch string
	// RequireSwitch makes Join fail with ErrNoSwitch unless a switch serves the job within DeadAfter of the ranks'
	// meeting (BRAID_REQUIRE_SWITCH=1). A job that loses its switches later still goes on. The variable does not
	// apply where the field Transport allows no switch.
	RequireSwitch bool
	// Rendezvous is a host:port on rank 0's machine, where it listens for the others (BRAID_RENDEZVOUS).
	Rendezvous string
	// Transport lists the transports that data may take, out of shm, switch, stream, direct and tcp; after a leading
	// ^, those that it may not (BRAID_TRANSPORT). A job that loses its switches goes directly whatever this says.
	Transport string
	// QPs is the number of UDP source ports from which this rank sends to each address of a rank or switch
	// (BRAID_QPS, 1 to 32, default 4). Routers that hash on ports spread them over their links.
	QPs int
	// StaticQPs makes them take turns whatever their load (BRAID_STATIC_QPS=1).
	StaticQPs bool
	// MinStripes shortens stripes until a window holds so many (BRAID_MIN_STRIPES, up to 64). A group takes
	// the most that any of its ranks asks for.
	MinStripes int
	// TrafficClass is the IP traffic class of what this rank sends: 4 times the DSCP (BRAID_TRAFFIC_CLASS).
	TrafficClass int
	// ServiceLevel is the level, up to 15, that the job would like (BRAID_SERVICE_LEVEL). The operator's policy
	// decides, and sets the traffic class too: see Group.Service.
	ServiceLevel int

	// Interfaces chooses those on which other ranks reach this one: a comma list of prefixes, or of whole
	// names after a leading =; a ^ before all that leaves them out instead (BRAID_INTERFACES).
	Interfaces string
	// Advertise is a comma list of IP addresses to give other ranks in place of this machine's own, behind a
	// NAT that keeps ports (BRAID_ADVERTISE).
	Advertise string
	// Ports is a range such as 7500-7599 that holds every port which this rank chooses to listen on (BRAID_PORTS).
	Ports string

	// Topology is a Slurm topology file, or the JSON of a cluster's Kubernetes nodes (BRAID_TOPOLOGY), and
	// TopologyName one of several topologies in it (BRAID_TOPOLOGY_NAME). Node is this machine's name there
	// (BRAID_NODE; by default Slurm's name for it, or its host name). Under srun, ranks find their leaves without a file.
	Topology, TopologyName, Node string
	// SwitchMap is a file of switches' names and addresses, of which a rank with no Switch uses the nearest
	// in the Topology (BRAID_SWITCH_MAP).
	SwitchMap string

	// Reproducible makes Sum and Avg of floats give the same bits whatever the order of arrival, at some cost
	// in speed (BRAID_REPRODUCIBLE=1). All ranks must agree on it.
	Reproducible bool
	// Compress is the Code of every float Sum and Avg whose src has 64 KiB or more (BRAID_COMPRESS, default none).
	// All ranks must agree on it, and it does not go with Reproducible. [Op.Coded] overrides it for one call.
	Compress Code

	// Timeout is how long a live but late rank is waited for (BRAID_TIMEOUT, default 10m).
	Timeout time.Duration
	// DeadAfter is how long a rank may be silent before it counts as lost (BRAID_DEAD_AFTER, default 10s).
	DeadAfter time.Duration

	// Stats is the grain of Group.Stats: "qp" (the default), "hop", or "off", which also turns off the diagnosis
	// (BRAID_STATS).
	Stats string
	// HungAfter is how long the job may stand still before the log says why (BRAID_HUNG_AFTER, default 5s). Half
	// the Timeout is used if that is less.
	HungAfter time.Duration
	// Recorder is a directory in which the flight recorder is saved when the job hangs or the group breaks
	// (BRAID_RECORDER).
	Recorder string

	// KeyFile holds the secret of the ranks and switches (BRAID_KEY_FILE). Without one, a rank stays on
	// loopback and among its own user's processes, unless Insecure is set (BRAID_INSECURE=1).
	KeyFile  string
	Insecure bool
	// Encrypt encrypts and authenticates all packets after the handshake (BRAID_ENCRYPT=1). It needs a key, and
	// all ranks and switches must agree on it.
	Encrypt bool

	// Disable turns fast paths off: a comma list out of simd, gso, gro, migrate and mux (BRAID_DISABLE).
	Disable string
	// SocketBuffer is the size to ask the kernel for (BRAID_SOCKET_BUFFER, default 8MiB).
	SocketBuffer int

	// Log is the level of the log on standard error: error, warn, info or debug (BRAID_LOG, default warn).
	Log string
	// Logger, if set, takes the log instead. Its handler must not call the Group.
	Logger *slog.Logger
}

const (
	minDeadAfter = 100 * time.Millisecond
	defaultQPs   = 4
)

// about puts a setting's name before its error, if there is one.
func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

func (s *settings) readEnvironment() error {
	text := func(value string) (string, error) { return value, nil }
	err := errors.Join(setting.CheckNames(os.Environ()),
		fill(&s.Job, "BRAID_JOB", text), fill(&s.Replacement, "BRAID_REPLACEMENT", parseBool),
		fill(&s.Switch, "BRAID_SWITCH", text), fill(&s.Rendezvous, "BRAID_RENDEZVOUS", text), fill(&s.Transport, "BRAID_TRANSPORT", text),
		fill(&s.Topology, "BRAID_TOPOLOGY", text), fill(&s.TopologyName, "BRAID_TOPOLOGY_NAME", text),
		fill(&s.Node, "BRAID_NODE", text), fill(&s.SwitchMap, "BRAID_SWITCH_MAP", text),
		fill(&s.Timeout, "BRAID_TIMEOUT", parseDuration), fill(&s.DeadAfter, "BRAID_DEAD_AFTER", parseDuration),
		fill(&s.KeyFile, "BRAID_KEY_FILE", text), fill(&s.Insecure, "BRAID_INSECURE", parseBool),
		fill(&s.Stats, "BRAID_STATS", text), fill(&s.HungAfter, "BRAID_HUNG_AFTER", parseDuration), fill(&s.Recorder, "BRAID_RECORDER", parseDirectory),
		fill(&s.Encrypt, "BRAID_ENCRYPT", parseBool), fill(&s.RequireSwitch, "BRAID_REQUIRE_SWITCH", parseBool),
		fill(&s.Disable, "BRAID_DISABLE", text), fill(&s.SocketBuffer, "BRAID_SOCKET_BUFFER", parseSize), fill(&s.Log, "BRAID_LOG", text),
		fill(&s.Interfaces, "BRAID_INTERFACES", text), fill(&s.Advertise, "BRAID_ADVERTISE", text), fill(&s.Ports, "BRAID_PORTS", text),
		fill(&s.StaticQPs, "BRAID_STATIC_QPS", parseBool), fill(&s.MinStripes, "BRAID_MIN_STRIPES", parseCount),
		fill(&s.TrafficClass, "BRAID_TRAFFIC_CLASS", parseByte), fill(&s.ServiceLevel, "BRAID_SERVICE_LEVEL", parseByte),
		fill(&s.QPs, "BRAID_QPS", parseCount), fill(&s.Reproducible, "BRAID_REPRODUCIBLE", parseBool),
		fill(&s.Compress, "BRAID_COMPRESS", func(value string) (Code, error) { return Code(value), nil }))
	s.standIns = readStandIns(&s.Config)
	s.Timeout, s.DeadAfter = cmp.Or(s.Timeout, setting.DefaultTimeout), cmp.Or(s.DeadAfter, setting.DefaultDeadAfter)
	return err
}

// fill sets a field that is zero from a variable that is not empty.
func fill[T comparable](field *T, name string, parse func(string) (T, error)) error {
	var zero T
	value, err := setting.Variable(name)
	if value == "" || *field != zero {
		return nil
	}
	if err == nil {
		*field, err = parse(value)
	}
	return about(name, err)
}

// parseDirectory refuses what nobody means as the name of a directory to be made.
func parseDirectory(value string) (string, error) {
	if _, err := parseBool(value); err == nil {
		return "", fmt.Errorf("it takes a directory, and not %q: leave it empty for none", value)
	}
	if strings.HasPrefix(value, "~") {
		return "", fmt.Errorf("only a shell expands ~, so write %q out in full", value)
	}
	return value, nil
}

func parseBool(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither 1 nor 0", value)
}

func parseDuration(value string) (time.Duration, error) {
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a positive time with a unit, such as 500ms, 30s or 10m", value)
	}
	return d, nil
}

func parseCount(value string) (int, error) {
	n, err := strconv.Atoi(value)
	if err != nil || n <= 0 {
		return 0, fmt.Errorf("%q is not a positive whole number", value)
	}
	return n, nil
}

func parseByte(value string) (int, error) {
	n, err := strconv.ParseUint(value, 10, 8)
	if digits, isHex := strings.CutPrefix(strings.ToLower(value), "0x"); isHex {
		n, err = strconv.ParseUint(digits, 16, 8)
	}
	if err != nil {
		return 0, fmt.Errorf("%q is not a number from 0 to 255", value)
	}
	return int(n), nil
}

func parseSize(value string) (int, error) {
	n, err := quantity.ParseBytes(value)
	return int(min(n, 1<<30)), err
}

func (s *settings) checkCounts() error {
	within := func(name string, n, least, most int) error {
		if n < least || n > most {
			return fmt.Errorf("%s: %d is not from %d to %d", name, n, least, most)
		}
		return nil
	}
	s.QPs = cmp.Or(s.QPs, defaultQPs)
	return errors.Join(within("BRAID_QPS", s.QPs, 1, hop.MaxQPs),
		within("BRAID_MIN_STRIPES", s.MinStripes, 0, setting.MaxStripes), within("BRAID_TRAFFIC_CLASS", s.TrafficClass, 0, 255),
		within("BRAID_SERVICE_LEVEL", s.ServiceLevel, 0, wire.Levels-1))
}

func (s *settings) checkTimes() error {
	s.Timeout, s.DeadAfter = min(s.Timeout, forever), min(s.DeadAfter, forever)
	switch {
	case s.Timeout < 0:
		return fmt.Errorf("BRAID_TIMEOUT: %v is negative", s.Timeout)
	case s.DeadAfter < minDeadAfter:
		return fmt.Errorf("BRAID_DEAD_AFTER: %v is less than %v, and would take any busy rank for dead", s.DeadAfter, minDeadAfter)
	}
	return nil
}
