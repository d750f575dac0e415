//go:build system

package systemtest

import (
	"fmt"
	"testing"
)

// On each of these networks probes are answered, and next to no data gets through by UDP.
func TestDataThatCrawlsByUDPGoesByTCP(t *testing.T) {
	t.Parallel()
	const remoteUDP = "iif != lo " + anyUDP
	for name, c := range map[string]struct {
		hook, match string
		withSwitch  bool
	}{
		"a policer":                 {"input", remoteUDP + " limit rate over 50 kbytes/second", false},
		"only tiny datagrams":       {"input", remoteUDP + " meta length gt 200", false},
		"no segmented sends":        {"output", anyUDP + " meta length gt 1500", false},
		"only tiny, with a switchd": {"input", remoteUDP + " meta length gt 200", true},
		"policed, with a switchd":   {"input", remoteUDP + " limit rate over 50 kbytes/second", true},
		"no segments, to a switchd": {"output", anyUDP + " meta length gt 1500", true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(3))
			s.patient()
			s.set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0]))
			if c.withSwitch {
				s.switchOn(s.Leaves[0])
			}
			all := s.join()
			for _, host := range s.Hosts {
				s.filter(host, c.hook, c.match)
			}
			for range 2 {
				all.tell(order{Do: "sum", Count: 1_000_000}).succeed()
			}
			all.warnedOfTCP(true)
			all.finish()
		})
	}
}

// Where TCP gets to the switch, that goes on merging.
func TestSwitchThatCrawlsByUDPIsTunnelledTo(t *testing.T) {
	t.Parallel()
	const tiny, policed = " meta length gt 200", " limit rate over 50 kbytes/second"
	for name, c := range map[string]struct {
		hook, match     string
		walled, encrypt bool
	}{
		"only tiny datagrams from it":      {"input", tiny, false, false},
		"only tiny from it, and encrypted": {"input", tiny, false, true},
		"only tiny datagrams to it":        {"output", tiny, false, false},
		"a policer":                        {"input", policed, false, false},
		"ranks that only dial out":         {"input", tiny, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(3))
			s.patient()
			s.set("BRAID_LOG", "debug").set("BRAID_ENCRYPT", c.encrypt)
			sw := s.switchesOn(s.Leaves[0], 1, fmt.Sprint("--encrypt=", c.encrypt))[0]
			for i := 0; c.walled && i < len(s.Hosts); i++ {
				s.firewall(s.Hosts[i], "")
			}
			all := s.join()
			all.useSwitches(1)
			for _, host := range s.Hosts {
				s.filter(host, c.hook, anyUDP+c.match)
			}
			all.tell(order{Do: "spin", Count: 8000}) // too few for streams
			for _, r := range all {
				r.await(`next to no data through to a switch: ` + fellBack)
			}
			all.useSwitches(1)
			all.advance()
			all.halt()
			all.finish()
			sw.stop()
		})
	}
}
