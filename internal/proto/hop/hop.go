package hop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/hop/streams"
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

// Hop is one neighbour, reached over some QPs on each of its rails. Until it has a Path, which is its first
// rail, it receives but sends nothing. Path and Datagram may be set at any time.
type Hop struct {
	Config
	// MainPortOnly makes all QPs leave from the main port, for a neighbour whose firewall may let in no other.
	MainPortOnly bool
	// OnHost says that the neighbour is reached without a link, and so is no part of the Port's Traffic.
	OnHost bool

	// Bytes counts data packets, for monitoring. Received is kept by whoever parses them.
	Bytes struct{ Sent, Received uint64 }
	// MaxCredit, if not 0, is the most packets that the neighbour is told it may have on their way.
	MaxCredit uint16

	port       *Port
	further    []packet.Path // the other rails
	firstMTU   int           // see SetMTU; 0 if it was not called
	mtuRounds  uint8         // of probes that it has answered
	expected   time.Duration // see Expect
	backlog    backlog.Backlog
	out        outbound
	in         ack.Tracker
	sharedRuns ack.SharedRuns
	frames     segment.Reassembler
	streams    streams.Set
	level      uint8 // of the latest data that it sent
	busy       bool  // it is among the scheduler's busy hops
	period     int64 // of the port's credit, in which it last received
}

// Open starts a session.
func (p *Port) Open(cfg Config) *Hop {
	return &Hop{
		Config: cfg, port: p, backlog: backlog.Backlog{OneJob: cfg.Size > 0},
		out: newOutbound(p, cfg.First), in: ack.NewTracker(cfg.First),
	}
}

// Close ends the session, and lets go of all that is unsent or unacknowledged.
func (h *Hop) Close() {
	h.backlog.Close()
	h.streams.Close()
	h.frames.Close()
	h.port.scheduler.detach(h)
	for i := range h.out.rails {
		h.port.recollection.keep(h.railPath(i).Remote, &h.out.rails[i].window)
	}
	h.out.abandon()
	h.in.SetDue(packet.Never)
}

// Send queues a fragment, and holds it until it is acknowledged.
func (h *Hop) Send(f *packet.Fragment) {
	class := backlog.ClassOf(f)
	if class == backlog.Results {
		h.port.scheduler.shared.order(f)
	}
	h.backlog.Push(f, class)
	h.port.scheduler.wake(h)
}

// Waiting is the number of fragments that have not been sent yet.
func (h *Hop) Waiting() int { return h.backlog.Len() }

// Ahead is how many of those are of the same job as f.
func (h *Hop) Ahead(f *packet.Fragment) int { return h.backlog.LenOf(f.Token) }

// Forget drops what a job has waiting. What is in flight has its numbers, and is still delivered.
func (h *Hop) Forget(job wire.Token) { h.backlog.Forget(job) }

// Longest is the longest datagram that a hop between switches has yet to deliver; 0 if there is none.
func (h *Hop) Longest() (bytes int) {
	length := func(f *packet.Fragment) int {
		if segment.IsFrame(f) {
			return h.Datagram
		}
		return wire.DataHeaderLen(f.Size) + len(f.Payload)
	}
	if h.backlog.Cutting().Fragment != nil || h.streams.Oldest() != packet.Never {
		bytes = h.Datagram
	}
	for i := range h.out.sent.Len() {
		if f := h.out.sent.At(i).fragment; f != nil {
			bytes = max(bytes, length(f))
		}
	}
	for f := range h.backlog.All {
		bytes = max(bytes, length(f))
	}
	return bytes
}

// Spare is about how many bytes Trim would free.
func (h *Hop) Spare() int { return h.out.sent.Spare() + h.backlog.Spare() }

// Trim shrinks the hop's queues to what they hold.
func (h *Hop) Trim() {
	h.out.sent.Trim()
	h.backlog.Trim()
}

// Stalled reports whether, for about a second or more, the neighbour has acknowledged nothing that it was sent.
func (h *Hop) Stalled() bool { return h.out.timer.silence >= stalledAfter }

// Open returns the packet that a datagram from the neighbour holds. It is valid until the next Open on the Port.
func (h *Hop) Open(datagram []byte) ([]byte, error) {
	if h.Seal != nil && h.port.opened == nil {
		h.port.opened = make([]byte, wire.MaxDatagram)
	}
	return h.Seal.Open(h.port.opened, datagram)
}

func (h *Hop) hasPath() bool { return h.Path.Remote.IsValid() }

func (h *Hop) idle() bool {
	return h.Waiting() == 0 && h.out.sent.Len() == 0 && h.in.Due() == packet.Never && h.streams.Deadline() == packet.Never
}
