//go:build !linux || portable

package udp

func (c *Conn) receiveSpace(int) []byte { return c.space }
