package compare

import (
	"errors"
	"time"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// The networks with long links.
const (
	wan   = "wan"
	sites = "sites"
)

// Distance is the flags of those networks.
type Distance struct {
	RoundTrip time.Duration `placeholder:"TIME" help:"Between any two hosts of a wan, or between the sites (default: 50ms)."`
	LongRate  string        `placeholder:"RATE" help:"Of the link between the sites (default: 100mbit)."`
}

// readLongLink gives what has left the first site, and what has come into it.
func readLongLink(n *testnet.Network) ([]load, error) {
	out, errOut := n.Leaves[0].Sent(n.Leaves[1])
	in, errIn := n.Leaves[1].Sent(n.Leaves[0])
	return []load{{out, in}}, errors.Join(errOut, errIn)
}
