// Package local lets the processes of one user on one machine find their job's owner with no address.
//
// The owner listens on a Unix socket named after the user and the job, and gives its card to
// whoever connects as the same user. A Join must quote the nonce on that card, so other users cannot join.
package local

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/braid-collectives/braid/wire"
)

const patience = 250 * time.Millisecond

// errOtherUser means that another user's process holds the socket.
var errOtherUser = errors.New("another user's process holds this job's local socket: set BRAID_JOB to another name")

func hashed(job string) string {
	sum := sha256.Sum256([]byte(job))
	return hex.EncodeToString(sum[:16])
}

// Post shows an owner's card.
type Post struct {
	listener *net.UnixListener
	done     chan struct{}
}

// Open posts a card under a job's name. It fails if another process has.
func Open(job string, owner *wire.Card) (*Post, error) {
	listener, err := listen(job)
	if err != nil {
		return nil, err
	}
	p := &Post{listener, make(chan struct{})}
	go p.serve(wire.Key(nil).AppendHandshake(nil, wire.Handshake{Message: &wire.Found{Owner: owner}}))
	return p, nil
}

func (p *Post) serve(card []byte) {
	defer close(p.done)
	for {
		c, err := p.listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(patience) // out of descriptors, perhaps
			continue
		case SameUser(c):
			_, _ = c.Write(card) // a reader that has gone asks again
		}
		_ = c.Close()
	}
}

// Close takes the card down.
func (p *Post) Close() {
	_ = p.listener.Close()
	<-p.done
}

// Find returns the card posted under a job's name, or nil if none can be read just now.
func Find(job string) (*wire.Card, error) {
	c, err := dial(job)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.EAGAIN):
		return nil, nil
	case err != nil:
		return nil, err
	}
	defer func() { _ = c.Close() }()
	if !SameUser(c) {
		return nil, errOtherUser
	}
	_ = c.SetDeadline(time.Now().Add(patience))
	card, _ := io.ReadAll(io.LimitReader(c, wire.MinDatagram))
	h, err := wire.ParseHandshake(card)
	if found, ok := h.Message.(*wire.Found); ok && err == nil {
		return found.Owner, nil
	}
	return nil, nil
}
