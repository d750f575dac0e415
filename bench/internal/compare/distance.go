package compare

import (
	"cmp"
	"errors"
	"fmt"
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

func (o Options) isLong() bool { return o.Network == wan || o.Network == sites }

func (o Options) longNetwork() testnet.Config {
	roundTrip := cmp.Or(o.RoundTrip, testnet.RoundTrip)
	if o.Network == wan {
		return testnet.WAN(o.hosts(), cmp.Or(o.Rate, testnet.WANRate), roundTrip)
	}
	return testnet.Sites(o.hosts()/2, cmp.Or(o.Rate, testnet.SiteRate), cmp.Or(o.LongRate, testnet.LongRate), roundTrip)
}

func (o Options) checkDistance() error {
	switch {
	case o.RoundTrip != 0 && !o.isLong():
		return errors.New("--round-trip is for --network wan and sites")
	case o.LongRate != "" && o.Network != sites:
		return errors.New("--long-rate is for --network sites")
	case o.Network == sites && o.hosts()%2 != 0:
		return fmt.Errorf("%d hosts do not divide evenly between two sites", o.hosts())
	}
	return nil
}

// readLongLink gives what has left the first site, and what has come into it.
func readLongLink(n *testnet.Network) ([]load, error) {
	out, errOut := n.Leaves[0].Sent(n.Leaves[1])
	in, errIn := n.Leaves[1].Sent(n.Leaves[0])
	return []load{{out, in}}, errors.Join(errOut, errIn)
}
