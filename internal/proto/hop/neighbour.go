package hop

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/recovery"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// Config describes one session with a neighbour.
type Config struct {
	Self     wire.Sender
	Size     int      // ranks in the job; 0 between switches, where a hop carries many jobs
	First    wire.Seq // the first packet's number, both ways
	Name     string   // the neighbour's, by which a policy may know its link
	Path     packet.Path
	Datagram int
	Seal     *seal.Session // nil unless the session is encrypted
	// Downlink marks the direction from a switch to a rank, whose windows tolerate twice the queue. Acknowledgements
	// wait behind the other direction's data, so the direction with the larger window stays busy at the cost of the
	// other. That should be the one that brings a rank its results.
	Downlink bool
	// ToRank says that the neighbour is that Rank, which can be sent the same bytes as others.
	ToRank bool
	Rank   wire.Rank
}

// A Neighbour is the other end of a hop. It knows the addresses there, and writes and counts the datagrams that go to them.
// Until it has a Path, which is its first rail, nothing can be sent. Path and Datagram may be set at any time.
type Neighbour struct {
	Config
	// MainPortOnly makes all QPs leave from the main port, for a neighbour whose firewall may let in no other.
	MainPortOnly bool
	// OnHost says that the neighbour is reached without a link, and so is no part of the Endpoint's Traffic.
	OnHost bool
	// Bytes counts data packets, for monitoring. Received is kept by whoever parses them.
	Bytes struct{ Sent, Received uint64 }

	local   *Endpoint
	further []packet.Path // the other rails
	level   uint8         // of the latest data that it was sent
}

// AddRail adds a further address of the neighbour, which must have proved that it receives.
// An address that is known already is ignored, as are those beyond wire.MaxRails.
func (n *Neighbour) AddRail(path packet.Path) {
	if path != n.Path && !slices.Contains(n.further, path) && n.Rails() < wire.MaxRails {
		n.further = append(n.further, path)
	}
}

// Rails is the number of addresses.
func (n *Neighbour) Rails() int { return 1 + len(n.further) }

func (n *Neighbour) hasPath() bool { return n.Path.Remote.IsValid() }

func (n *Neighbour) railPath(i int) packet.Path {
	if i == 0 {
		return n.Path
	}
	return n.further[i-1]
}

func (n *Neighbour) address(i int) netip.AddrPort { return n.railPath(i).Remote }

func (n *Neighbour) pathFrom(a rail.Addr) packet.Path {
	path := n.railPath(int(a.Rail))
	path.Source, path.Class = a.Source, n.local.Marks[n.level]
	if n.MainPortOnly {
		path.Source = 0
	}
	return path
}

// Open returns the packet that a datagram from the neighbour holds. It is valid until the next Open on the Port.
func (n *Neighbour) Open(datagram []byte) ([]byte, error) {
	if n.Seal != nil && n.local.opened == nil {
		n.local.opened = make([]byte, wire.MaxDatagram)
	}
	return n.Seal.Open(n.local.opened, datagram)
}

func (n *Neighbour) writeAck(via rail.Addr, a *wire.Ack) (bytes int) {
	datagram := n.Seal.Seal(a.Append(n.local.out.Tail()))
	n.local.out.Control(n.pathFrom(via), datagram)
	n.CountDatagrams(1, len(datagram))
	return len(datagram)
}

// writeProbe sends it whole, however long.
func (n *Neighbour) writeProbe(via rail.Addr, probe *wire.MTUProbe) {
	n.local.out.Control(n.pathFrom(via), n.Seal.Seal(wire.AppendControl(n.local.out.Tail(), n.Self, probe)))
}

// A route is a QP, with what it takes to write to it.
type route struct {
	qp   rail.QP
	path packet.Path
	mtu  int
}

func (n *Neighbour) route(rails rail.List, qp rail.QP) route {
	return route{qp, n.pathFrom(rails.Addr(qp)), rails.Of(qp).MTU.Limit()}
}

// writeData adds a data packet to the outbox, in pieces if it is too long for its route.
func (n *Neighbour) writeData(via *route, p recovery.Packet, ackNow bool) (bytes int) {
	f := p.Fragment
	header := wire.HopHeader{Sender: n.Self, Seq: p.Seq, QP: uint8(via.qp), Level: f.Level, HopLimit: f.HopLimit, AckNow: ackNow}
	var datagram []byte
	if segment.IsFrame(f) {
		datagram = n.encodeSegment(&header, f, p.Part)
	} else {
		datagram = n.encode(&header, f)
	}
	n.level = f.Level
	path := via.path
	path.Class = n.local.Marks[f.Level]
	bytes = len(datagram) + n.Seal.Overhead()
	if bytes <= via.mtu {
		n.local.out.Data(path, n.Seal.Seal(datagram))
	} else {
		bytes = n.local.sendPieces(n.Seal, path, datagram, &p.Seq, via.mtu)
		n.local.Cut++
	}
	n.Bytes.Sent += uint64(bytes)
	n.CountDatagrams(1, bytes)
	return bytes
}
