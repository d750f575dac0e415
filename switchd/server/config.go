package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

const (
	defaultMemory = 256 << 20
	defaultQPs    = 4
)

// Config configures a Server. The zero value listens on a free loopback port.
type Config struct {
	// Listen is host:port. Port 0 picks a free one, and an empty host means every interface. The same port
	// is taken for TCP if it is free, so that ranks can meet here on a network that drops UDP.
	Listen string
	// Name is what ranks call the switch in their logs. The default is the host's name.
	Name string
	// Peers are the host:port of neighbouring switches; naming a link at one end is enough. Linked switches
	// form a fabric, in which each rank needs to know only its own. Peers need not be running yet,
	// and the name of one that has no link is looked up every second.
	Peers []string
	// Policy is "adaptive" (the default), which sends each packet by the least loaded path, or "static",
	// which keeps it on its default path for as long as that is up.
	Policy string
	// KeyFile holds the secret shared with ranks and peers. Without one the Server stays on loopback and serves
	// only its own user, unless Insecure is set, which lets anyone who can reach it join and disturb any job.
	KeyFile  string
	Insecure bool
	// TenantDir has further keys that ranks may use, in files TENANT.key or TENANT.ANYTHING.key. Tenants' jobs
	// are kept apart. It is read again when it changes, and needs KeyFile.
	TenantDir string
	// Encrypt serves only ranks and peers that encrypt too. It needs KeyFile.
	Encrypt bool
	// MaxJobs, MaxRanks and MaxJoinRate limit each tenant's jobs, the ranks in all of them, and the jobs that
	// it starts in a second; 0 means 256, 131,072 and 100.
	MaxJobs, MaxRanks, MaxJoinRate int
	// QoSFile is a policy of service levels, lanes and link rates, or an opensm.conf. It is read again when it
	// changes. Without one, all jobs are served alike.
	QoSFile string
	// Memory caps all that grows with traffic, above a floor for each shard: slots, packets, and the state of jobs.
	// 0 means 256 MiB. With too little, less is merged, and jobs with slow receivers are held back.
	Memory int64
	// OwnsHeap lets the Server tune and run Go's garbage collector for the whole process, so that Memory bounds
	// garbage too. Set it in a program that is nothing but a switch.
	OwnsHeap bool
	// Shards is how many cores the Server can use, up to 16; 0 means one for each that the process has. A job
	// keeps to the first shard until that is half busy, unless Spread is set.
	Shards int
	Spread bool
	// QPs is how many source ports the Server sends to each rank and peer from, up to 32; 0 means 4. It uses only
	// ports that they are found to hear. With a negative number it opens no port but the one that it listens on.
	QPs int
	// XDP names network interfaces on which Braid's packets are to take AF_XDP and not the kernel's UDP. It
	// needs privilege, and suits real NICs only.
	XDP []string
	// Fanout has the kernel copy results for the ranks, while that is faster. It needs privilege, and the copies
	// pass round the machine's firewall, NAT and marking.
	Fanout bool
	// Disable turns fast paths off: a comma list out of simd, gso, gro, splice, fanout (even if Fanout is set) and
	// ebpf (that, and steering by eBPF).
	Disable string
	// SocketBuffer is the size to ask the kernel for, for each shard; 0 means 8 MiB.
	SocketBuffer int
	// Logger takes the log. The default writes warnings to standard error.
	Logger *slog.Logger
}

// complete checks what needs no file or socket, and fills in the defaults.
func (cfg *Config) complete() (off setting.Disabled, err error) {
	switch off, err = setting.ParseDisabled(cfg.Disable); {
	case err != nil:
		return off, fmt.Errorf("fast paths to disable: %w", err)
	case cfg.Memory < 0:
		return off, fmt.Errorf("memory is negative: %d", cfg.Memory)
	case cfg.Policy != "" && cfg.Policy != "adaptive" && cfg.Policy != "static":
		return off, fmt.Errorf("policy %q is neither adaptive nor static", cfg.Policy)
	case cfg.Encrypt && cfg.KeyFile == "":
		return off, errors.New("encryption needs a key: give --key-file")
	case min(cfg.MaxJobs, cfg.MaxRanks, cfg.MaxJoinRate) < 0:
		return off, errors.New("a limit on jobs, ranks or joins is negative")
	case cfg.Shards < 0 || cfg.Shards > wire.MaxShards:
		return off, fmt.Errorf("%d shards: there can be from 1 to %d, and 0 means one for each core", cfg.Shards, wire.MaxShards)
	case cfg.QPs > hop.MaxQPs:
		return off, fmt.Errorf("%d QPs: there can be at most %d", cfg.QPs, hop.MaxQPs)
	case len(cfg.XDP) > 0 && off.EBPF:
		return off, errors.New("--xdp needs eBPF, which --disable turns off")
	case cfg.Fanout && cfg.Encrypt:
		return off, errors.New("--fanout sends all ranks the same bytes, and --encrypt gives each its own: leave one out")
	case cfg.Fanout && cfg.QoSFile != "":
		return off, errors.New("--fanout sends on all links at once, and --qos paces each by itself: leave one out")
	case cfg.Shards == 0 && (poll.Portable || !udp.CanSharePorts()):
		cfg.Shards = 1
	}
	cfg.Shards, cfg.Memory = cmp.Or(cfg.Shards, min(runtime.GOMAXPROCS(0), wire.MaxShards)), cmp.Or(cfg.Memory, defaultMemory)
	cfg.QPs = max(0, cmp.Or(cfg.QPs, defaultQPs))
	if cfg.Logger == nil {
		cfg.Logger, _ = setting.Logger("")
	}
	return off, setting.CheckBuffer(int64(cfg.SocketBuffer))
}
