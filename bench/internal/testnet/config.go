package testnet

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Unshaped is the rate of a link that is as fast as the processors allow.
const Unshaped = "none"

// The rates of the reference networks, slow enough that the links are the bottleneck on two cores.
const (
	StarRate = "250mbit"
	ClosRate = "200mbit"
	WANRate  = "400mbit"
	SiteRate = "1gbit"
	LongRate = "100mbit" // between the sites
)

// RoundTrip is that of the reference networks with long links.
const RoundTrip = 50 * time.Millisecond

const minRoundTrip, maxRoundTrip = time.Millisecond, 2 * time.Second

// maxNodes is the number of nodes of one kind that the last byte of an address can tell apart.
const maxNodes = 254

// Config describes a network in which every leaf is linked to every spine, and to its own hosts.
type Config struct {
	Leaves, HostsPerLeaf, Spines int

	// SecondRail gives each host of a star another interface, and joins those in a leaf of their own.
	SecondRail bool

	// LongRate makes two leaves into sites: a link of that rate joins them, and there is no spine.
	LongRate string
	// RoundTrip is added between the sites, or else between any two hosts of a star.
	RoundTrip time.Duration

	Rate string // of each link in each direction: a tc rate such as 250mbit; empty means Unshaped
	MTU  int    // zero means 1500
	IPv6 bool   // give the nodes IPv6 addresses in place of IPv4
}

// Star describes hosts around a single leaf.
func Star(hosts int, rate string) Config {
	return Config{Leaves: 1, HostsPerLeaf: hosts, Rate: rate}
}

// Clos describes a two-level network.
func Clos(leaves, hostsPerLeaf, spines int, rate string) Config {
	return Config{Leaves: leaves, HostsPerLeaf: hostsPerLeaf, Spines: spines, Rate: rate}
}

// WAN describes a star of long links.
func WAN(hosts int, rate string, roundTrip time.Duration) Config {
	return Config{Leaves: 1, HostsPerLeaf: hosts, Rate: rate, RoundTrip: roundTrip}
}

// Sites describes two stars whose leaves are joined by a long link.
func Sites(hostsPerSite int, rate, longRate string, roundTrip time.Duration) Config {
	return Config{Leaves: 2, HostsPerLeaf: hostsPerSite, Rate: rate, LongRate: longRate, RoundTrip: roundTrip}
}

func (c Config) hasSites() bool { return c.LongRate != "" }

// Hosts is the number of hosts in the network.
func (c Config) Hosts() int { return c.Leaves * c.HostsPerLeaf }

func (c Config) mtu() int { return cmp.Or(c.MTU, 1500) }

func (c Config) String() string {
	shape := fmt.Sprintf("star of %d hosts", c.Hosts())
	switch {
	case c.Spines > 0:
		shape = fmt.Sprintf("clos of %d leaves with %d hosts each and %d spines", c.Leaves, c.HostsPerLeaf, c.Spines)
	case c.hasSites():
		shape = fmt.Sprintf("two sites of %d hosts joined by %s and %v", c.HostsPerLeaf, c.LongRate, c.RoundTrip)
	case c.RoundTrip > 0:
		shape += fmt.Sprintf(" %v apart", c.RoundTrip)
	}
	if c.SecondRail {
		shape += " on two rails"
	}
	rate := "unshaped links"
	if shaped(c.Rate) {
		rate = "links of " + c.Rate
	}
	return fmt.Sprintf("%s, %s, MTU %d", shape, rate, c.mtu())
}

// Validate reports why the network cannot be built, whatever the machine.
func (c Config) Validate() error {
	switch {
	case c.Leaves < 1 || c.HostsPerLeaf < 1 || c.Spines < 0:
		return fmt.Errorf("cannot build %d leaves of %d hosts under %d spines", c.Leaves, c.HostsPerLeaf, c.Spines)
	case max(c.Leaves, c.HostsPerLeaf, c.Hosts(), c.Spines) > maxNodes:
		return fmt.Errorf("a network has at most %d each of hosts, leaves and spines", maxNodes)
	case c.Leaves > 1 && c.Spines == 0 && !c.hasSites():
		return fmt.Errorf("%d leaves need a spine to join them", c.Leaves)
	case c.SecondRail && (c.Spines > 0 || c.hasSites() || c.IPv6):
		return errors.New("only a star with IPv4 can have a second rail")
	case c.mtu() < 576 || c.mtu() > 65535:
		return fmt.Errorf("an MTU of %d is not between 576 and 65535", c.MTU)
	case c.IPv6 && c.mtu() < 1280:
		return fmt.Errorf("IPv6 needs an MTU of at least 1280, not %d", c.MTU)
	}
	return cmp.Or(checkRate(c.Rate), c.checkDistance())
}

func (c Config) checkDistance() error {
	switch {
	case c.RoundTrip == 0 && !c.hasSites():
		return nil
	case c.RoundTrip < minRoundTrip || c.RoundTrip > maxRoundTrip:
		return fmt.Errorf("a round trip of %v is not between %v and %v", c.RoundTrip, minRoundTrip, maxRoundTrip)
	case c.Spines > 0 || c.hasSites() && c.Leaves != 2:
		return errors.New("only a star, or two sites, can have long links")
	case c.hasSites():
		_, err := Megabits(c.LongRate)
		return err
	}
	return nil
}

func shaped(rate string) bool { return rate != "" && rate != Unshaped }

// Only units of bits are taken: tc reads a bare number as bits, but "mbps" as megabytes.
var rateSyntax = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)(?i:([kmg])bit)$`)

func checkRate(rate string) error {
	if !shaped(rate) {
		return nil
	}
	if _, err := Megabits(rate); err != nil {
		return fmt.Errorf("%w, or %s", err, Unshaped)
	}
	return nil
}

// Megabits is the rate of a shaped link in Mbit/s.
func Megabits(rate string) (float64, error) {
	if match := rateSyntax.FindStringSubmatch(rate); match != nil {
		if n, err := strconv.ParseFloat(match[1], 64); err == nil && n > 0 {
			return n * map[string]float64{"k": 1e-3, "m": 1, "g": 1e3}[strings.ToLower(match[2])], nil
		}
	}
	return 0, fmt.Errorf("%q is not a rate: write a positive number and kbit, mbit or gbit, such as 250mbit", rate)
}
