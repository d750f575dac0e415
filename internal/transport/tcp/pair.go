package tcp

import (
	"errors"
	"syscall"

	"github.com/braid-collectives/braid/internal/transport/udp"
)

const portTries = 16

// A Pair is a UDP socket, and a Carrier on the same port or the reason why there is none.
type Pair struct {
	UDP   *udp.Conn
	TCP   *Carrier
	NoTCP error
}

// ListenPair fails only if there is no UDP socket. While TCP finds the port taken, it asks listen for another.
func ListenPair(listen func() (*udp.Conn, error), o Options) (p Pair, err error) {
	if p.UDP, err = listen(); err != nil {
		return Pair{}, err
	}
	for try := 1; ; try++ {
		if p.TCP, p.NoTCP = Listen(p.UDP.Addr(), o); !errors.Is(p.NoTCP, syscall.EADDRINUSE) || try == portTries {
			return p, nil
		}
		other, noOther := listen()
		if noOther != nil {
			return p, nil
		}
		p.UDP.Close()
		p.UDP = other
	}
}

// Close is for a Pair that no loop has been given.
func (p Pair) Close() {
	p.UDP.Close()
	if p.TCP != nil {
		p.TCP.Close()
	}
}
