package hop

// The headers of each packet on a link: Ethernet, IPv4, and then UDP or TCP with timestamps.
const (
	udpHeaders = 14 + 20 + 8
	tcpHeaders = 14 + 20 + 32
	ipv6Extra  = 20
)

// StreamBytes is what a link carries for so many bytes of TCP, where the longest datagram has the given size.
func StreamBytes(bytes uint64, datagram int) uint64 {
	return bytes + bytes*tcpHeaders/uint64(max(1, datagram+udpHeaders-tcpHeaders))
}

// CountDatagrams adds to the Endpoint's Traffic. The hop counts what it sends, and its streams both ways.
func (n *Neighbour) CountDatagrams(datagrams, bytes int) {
	headers := udpHeaders
	if n.Path.Remote.Addr().Is6() {
		headers += ipv6Extra
	}
	if !n.OnHost {
		n.local.Traffic += uint64(bytes + datagrams*headers)
	}
}

func (n *Neighbour) countStreamed(bytes int) {
	if !n.OnHost {
		n.local.Traffic += StreamBytes(uint64(bytes), n.Datagram)
	}
}
