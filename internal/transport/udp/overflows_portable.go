//go:build !linux || portable

package udp

// Overflows would count the batches that the kernel has dropped at the socket.
func (*Conn) Overflows() uint32 { return 0 }
