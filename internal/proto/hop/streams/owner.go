package streams

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// Sockets give Streams their connections. No method may call a Stream before it returns.
type Sockets interface {
	// Dial asks for a connection. Later the Stream is told that it is Connected, or Lost.
	Dial(s *Stream, to netip.AddrPort, self wire.Sender, opening wire.Opening)
	// Wake says that a Stream has something to write.
	Wake(s *Stream)
	// Hangup closes its connection, or stops dialling. The Stream is not to be called again.
	Hangup(s *Stream)
}

// An Owner is the hop that Streams work for. Place and Receive may close the Set.
type Owner interface {
	// Header returns the header that a frame is sent with, and its job's size. It changes nothing: see Stream.
	Header(f *packet.Fragment) (header wire.HopHeader, size int)
	// Class is the DSCP to send with.
	Class() packet.Mark
	// AckDelay is the longest that an acknowledgement may be held.
	AckDelay() time.Duration
	// RoundTrip is the shortest recent one; 0 if none was measured.
	RoundTrip() time.Duration

	// Stirred says that a connection has acted on its Stream.
	Stirred()
	// Wake says that a Stream may have room for frames, or an earlier deadline.
	Wake()

	// Place returns a fragment to read the payload of a frame into, or nil to end the Stream.
	Place(now packet.Time, head *wire.Data, length int) *packet.Fragment
	// Receive is given a frame that has been read.
	Receive(now packet.Time, frame *wire.Data)

	// Delivered says that a frame's acknowledgement took so long, of which the neighbour held it back for some.
	Delivered(now packet.Time, length int, took, held time.Duration)
	// Resend is shown each frame that a Stream which failed may not have delivered, if that is still wanted.
	Resend(f *packet.Fragment)
	// Lost follows, with the number of frames that were unacknowledged.
	Lost(now packet.Time, frames int)
}

// Config is what a Stream works with.
type Config struct {
	Owner   Owner
	Sockets Sockets
	Pool    *packet.Pool
	Seal    *seal.Session // nil unless the hop is encrypted
}
