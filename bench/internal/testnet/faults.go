package testnet

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// SetRate shapes the link between two nodes, in both directions.
func (n *Network) SetRate(a, b *Node, rate string) error {
	if err := checkRate(rate); err != nil {
		return err
	}
	qdisc := []string{"noqueue"}
	if shaped(rate) {
		qdisc = []string{"tbf", "rate", rate, "burst", "128kb", "limit", "1mb"}
	}
	return onLink(a, b, func(from, to *Node) error {
		_, err := from.Run("tc", append([]string{"qdisc", "replace", "dev", from.Port(to), "root"}, qdisc...)...)
		return err
	})
}

// Cut silently discards everything that crosses the link between two nodes. Routes stay as they are.
func (n *Network) Cut(a, b *Node) error {
	return onLink(a, b, func(at, from *Node) error {
		return at.setTable("netdev cut-"+from.Name,
			fmt.Sprintf("type filter hook ingress device %q priority 0; policy drop;", at.Port(from)))
	})
}

// Mend undoes Cut.
func (n *Network) Mend(a, b *Node) error {
	return onLink(a, b, func(at, from *Node) error { return at.setTable("netdev cut-"+from.Name, "") })
}

func checkLink(a, b *Node) error {
	if !slices.Contains(a.neighbours, b) {
		return fmt.Errorf("there is no link between %s and %s", a.Name, b.Name)
	}
	return nil
}

func onLink(a, b *Node, do func(from, to *Node) error) error {
	if err := checkLink(a, b); err != nil {
		return err
	}
	return bothWays(a, b, do)
}

// lossSteps is the number of steps between no loss and total loss.
const lossSteps = 1_000_000

// setLoss drops at random a share of the packets that are addressed to the node. What it only
// forwards is spared. A socket with GRO is handed a batch as one packet, so one drop can take a batch.
func (n *Node) setLoss(percent float64, protocols string) error {
	if !(percent >= 0 && percent <= 100) {
		return fmt.Errorf("a loss of %v%% is not between 0 and 100", percent)
	}
	chain := ""
	if steps := int(math.Round(percent / 100 * lossSteps)); steps > 0 {
		chain = fmt.Sprintf("type filter hook input priority 0; meta l4proto { %s } numgen random mod %d <= %d counter drop;",
			protocols, lossSteps, steps-1)
	}
	return n.setTable("inet loss", chain)
}

// SetLoss sets the loss of every node. Where links are long, it takes TCP as well as UDP.
func (n *Network) SetLoss(percent float64) error {
	protocols := "udp"
	if n.config.RoundTrip > 0 {
		protocols = "udp, tcp"
	}
	for _, node := range n.Nodes() {
		if err := node.setLoss(percent, protocols); err != nil {
			return err
		}
	}
	return nil
}

var lossCounter = regexp.MustCompile(`(?s)table inet loss \{.*?counter packets ([0-9]+)`)

// Lost is the number of packets that the node has dropped since the last SetLoss.
func (n *Node) Lost() (uint64, error) {
	rules, err := n.Run("nft", "list", "ruleset", "inet")
	if match := lossCounter.FindStringSubmatch(rules); match != nil {
		return strconv.ParseUint(match[1], 10, 64)
	}
	return 0, err
}

// setTable atomically replaces a table by one with a single chain, or by nothing if chain is empty.
func (n *Node) setTable(table, chain string) error {
	script := fmt.Sprintf("add table %[1]s\ndelete table %[1]s\n", table)
	if chain != "" {
		script += fmt.Sprintf("table %s { chain arrivals { %s }; }\n", table, chain)
	}
	cmd := n.Command("nft", "-f", "-")
	cmd.Stdin = strings.NewReader(script)
	_, err := output(cmd)
	return err
}
