package hop

import (
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/egress"
	"github.com/braid-collectives/braid/internal/proto/hop/meter"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/streams"
)

// MaxQPs is the most QPs that a hop can have on each rail.
const MaxQPs = rail.MaxQPs

// These types belong to the parts, and are named here so that callers need no package but this one.
type (
	// Counters count a Port's data packets, and what befell them.
	Counters = meter.Counters
	// A Reading is what the sending half of a hop has done since it was opened.
	Reading = meter.Reading
	// A QPReading is what one QP has done.
	QPReading = rail.QPReading
	// Senders counts the hops that have lately sent to one socket. The zero value is ready.
	Senders = ack.Senders
	// Common is what the Ports of a switch's shards keep together under a policy. The zero value is ready.
	Common = egress.Common
	// A Stream is one reliable connection of a hop, as bytes to write and room to read into.
	Stream = streams.Stream
	// Sockets give Streams their connections.
	Sockets = streams.Sockets
)
