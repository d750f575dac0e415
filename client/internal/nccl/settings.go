package nccl

import (
	"cmp"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/site/keyfile"
	"github.com/braid-collectives/braid/internal/site/launch"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// variable returns one of Braid's. What is wrong with it is for Join to say.
func variable(name string) string {
	value, _ := setting.Variable(name)
	return value
}

func enabled(name string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(variable(name)))
}

func duration(name string, otherwise time.Duration) time.Duration {
	if d, err := time.ParseDuration(variable(name)); err == nil && d > 0 {
		return d
	}
	return otherwise
}

// dialPatience is how long a process that has made a handle may take to answer. By default it is about what NCCL's
// own sockets allow.
func dialPatience() time.Duration {
	return 6 * min(duration("BRAID_DEAD_AFTER", setting.DefaultDeadAfter), time.Hour)
}

// key is the one that Join chooses for a group that meets by ticket.
func key() (wire.Key, error) {
	return keyfile.Choose(variable("BRAID_KEY_FILE"), enabled("BRAID_INSECURE"))
}

// HasSwitch reports whether the settings send sums through a switchd. It does not ask whether one answers: all
// ranks must come to the same answer, and most of them have no collective communicator to agree in.
func HasSwitch() bool {
	transports, err := setting.ParseTransports(variable("BRAID_TRANSPORT"))
	allowed := err == nil && (transports.Allows(setting.Switch) || transports.Allows(setting.Stream))
	return allowed && cmp.Or(variable("BRAID_SWITCH"), variable("BRAID_SWITCH_MAP")) != ""
}

// linkConfig is for one end of a link. A link waits for its next message for as long as it lives, so it has no
// timeout, and is never called hung.
func linkConfig(rank int, log *slog.Logger) allreduce.Config {
	return allreduce.Config{
		Rank: rank, WorldSize: 2, Job: "nccl-link", Transport: withoutSwitches(variable("BRAID_TRANSPORT")),
		Compress: allreduce.CodeNone, Timeout: allreduce.NoTimeout, Stats: "off", Logger: log,
	}
}

// withoutSwitches keeps links, whose messages never pass a switchd, from filling its table of jobs.
func withoutSwitches(value string) string {
	allowed, err := setting.ParseTransports(value)
	if err != nil {
		return value
	}
	excluded := "^switch,stream"
	if !allowed.Allows(setting.SHM) {
		excluded += ",shm"
	}
	switch direct, tcp := allowed.Allows(setting.Direct), allowed.Allows(setting.TCP); {
	case direct && !tcp:
		excluded += ",tcp"
	case tcp && !direct:
		excluded += ",direct"
	}
	return excluded
}

// collectiveConfig is for one rank of a collective communicator.
func collectiveConfig(rank, size int, job string, log *slog.Logger) allreduce.Config {
	cfg := allreduce.Config{Rank: rank, WorldSize: size, Job: job, Logger: log}
	if variable("BRAID_TIMEOUT") == "" {
		cfg.Timeout = allreduce.NoTimeout // NCCL waits for a late rank until the trainer gives up
	}
	// NCCL pads a count with stale memory, and does not say where that begins. One huge stale value would set the
	// scale of its 63 neighbours, so only the code in which each value has its own exponent is safe.
	code := allreduce.Code(strings.ToLower(variable("BRAID_COMPRESS")))
	if code == allreduce.CodeInt8 || code == allreduce.CodeInt4 {
		cfg.Compress = allreduce.CodeBF16
		log.Info("sums are coded as bf16, since NCCL's padding would spoil a shared scale", "BRAID_COMPRESS", code)
	}
	return cfg
}

// runName is what the user or the launcher calls the run, or "".
func runName() string {
	id, _ := launch.Identify(launch.Process{Getenv: variable, Ancestors: launch.Ancestors, Host: udp.HostID()}) // it is only a label
	return cmp.Or(variable("BRAID_JOB"), id.Run)
}

func thisProcess() process {
	host, _ := os.Hostname() // without it, the pid must do
	return process{host: cmp.Or(variable("BRAID_NODE"), host), pid: uint32(os.Getpid())}
}
