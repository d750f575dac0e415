//go:build !linux || portable

package udp

func (c *Conn) landing(int) []byte { return c.space }
