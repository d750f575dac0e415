package rank

import (
	"log/slog"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// Config configures a Node.
type Config struct {
	join.Config
	Switches  []wire.Rail // that data may go through
	Kernels   *kernel.Set
	Buffer    int           // bytes of datagrams that the socket can hold
	Overflows func() uint32 // of that socket; may be nil
	Timeout   time.Duration
	DeadAfter time.Duration
	// HungAfter without progress, or half the Timeout, the job counts as hung. With 0 the Node keeps no journal
	// and takes no part in the diagnosis.
	HungAfter  time.Duration
	QPs        int // on each rail of a hop; with 0 there is one, and it keeps to the main port
	StaticQPs  bool
	MinStripes int  // that a window holds; a group takes the most that any rank asks for
	SwitchOnly bool // no stripe goes directly to spare a switch
	// Transports are those that large operations may be moved among, as they measure. Sockets gives hops streams: each
	// dials as many as Streams, divided among the hops that share the work.
	Transports steer.Transports
	Sockets    hop.Sockets
	Streams    int
	// Reach, if set, says how the datagrams for an address travel.
	Reach    func(netip.AddrPort) Reach
	Propose  func() steer.Way // steer.Split's
	Geometry collective.Geometry
	Level    uint8 // of service, to ask switches for
	Log      *slog.Logger
	// Joined is called once: with the first Group when it is ready for operations, or with an error.
	Joined func(*Group, error)
	// Entered, if set, is called as each epoch begins, with its members by rank. It may offer the Group shared memory.
	Entered func(*Group, []wire.Card) Memory
	// Crawls, if set, is told again and again of an address that answers, and gets next to no data. A switch
	// of which that holds is given up, until its Reach changes.
	Crawls func(now packet.Time, addr netip.AddrPort)
	// Troubled, if set, is called when the job is found to hang, and when a Group breaks, before its operations fail.
	Troubled func(*Record)
}

// Reach is how a neighbour's datagrams travel.
type Reach int

// The Reaches.
const (
	ByUDP    Reach = iota
	ByMemory       // streams would be slower
	ByTCP          // UDP does not get through
	ByRelay        // nor does TCP, but by way of a switch
)

// tunnels implements steer.Tunnels. Without Crawls nothing seeks one.
type tunnels struct{ *Config }

func (t tunnels) Seek(now packet.Time, addr netip.AddrPort) { t.Crawls(now, addr) }
func (t tunnels) Carries(addr netip.AddrPort) bool          { return t.reach(addr) == ByTCP }

// Memory performs a Group's collectives without packets, as ranks that all share memory can. The Group still numbers
// them, watches the peers, and fails them if it breaks.
//
// Memory first calls the Group's Attached. If that was with success on every rank it is told to Use itself, and from
// then on calls Performed for each collective that is started. In the end, or else at once, it is told to Release.
type Memory interface {
	Use()
	Release()
}
