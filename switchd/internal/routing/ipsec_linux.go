package routing

import (
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// IPsec is the policies of the network namespace in which OpenIPsec was called. It must be closed.
type IPsec struct{ conn *netlink.Conn } // nil if the kernel has no IPsec

// OpenIPsec also succeeds where the kernel has none.
func OpenIPsec() (IPsec, error) {
	conn, err := netlink.Dial(unix.NETLINK_XFRM, nil)
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return IPsec{}, nil
	}
	return IPsec{conn}, err
}

// Close closes the socket.
func (s IPsec) Close() {
	if s.conn != nil {
		_ = s.conn.Close()
	}
}

// MayEncrypt reports whether there is any policy for output, or the kernel will not say.
func (s IPsec) MayEncrypt() bool {
	const getPolicyCounts, policyCounts = 0x25, 1 // XFRM_MSG_GETSPDINFO, XFRMA_SPD_INFO
	if s.conn == nil {
		return false
	}
	counts := get(s.conn, getPolicyCounts, new(uint32))[policyCounts] // for input, for output, and more
	return len(counts) < 8 || number(counts[4:]) > 0
}
