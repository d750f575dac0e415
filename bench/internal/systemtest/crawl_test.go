//go:build system

package systemtest

import "testing"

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
