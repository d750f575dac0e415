// Package addrconf waits for IPv6 addresses in the namespaces that tests and benchmarks build.
//
// Linux adds an address's local route from a work queue, some time after `ip addr add` has returned, even with
// nodad. Until then a packet for the address is forwarded or refused, as if it were another host's.
package addrconf

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	patience = 20 * time.Second
	rtfLocal = 0x80000000
)

// Await returns once every global IPv6 address in the calling thread's network namespace takes in packets.
// The interfaces that have them must be up.
func Await() error {
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		missing, err := unrouted()
		if err != nil || len(missing) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v there is no local route for %v", patience, missing)
		}
	}
}

// unrouted lists the global addresses that have no local route.
func unrouted() (missing []string, err error) {
	addrs, err := table("if_inet6", 6) // address, interface index, prefix length, scope, flags, name
	if err != nil {
		return nil, err
	}
	routes, err := table("ipv6_route", 10) // the destination is first, and the flags are ninth
	if err != nil {
		return nil, err
	}
	local := map[string]bool{}
	for _, route := range routes {
		if flags, err := strconv.ParseUint(route[8], 16, 32); err == nil && flags&rtfLocal != 0 {
			local[route[0]] = true
		}
	}
	for _, addr := range addrs {
		if addr[3] == "00" && !local[addr[0]] {
			missing = append(missing, addr[0]+" on "+addr[5])
		}
	}
	return missing, nil
}

func table(name string, columns int) (rows [][]string, err error) {
	text, err := os.ReadFile("/proc/thread-self/net/" + name)
	for line := range strings.Lines(string(text)) {
		if row := strings.Fields(line); len(row) == columns {
			rows = append(rows, row)
		}
	}
	return rows, err
}
