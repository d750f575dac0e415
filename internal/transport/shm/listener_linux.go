//go:build !portable

package shm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/internal/transport/local"
	"github.com/braid-collectives/braid/wire"
)

// layoutVersion changes with anything that processes share here. The word size is part of that.
const layoutVersion = 1<<8 | strconv.IntSize

const (
	maxAnswer    = 512
	maxFiles     = 2
	maxWithdrawn = 64 // a process's groups end in any order, so the latest alone would not do
	acceptPause  = 50 * time.Millisecond
	requestLimit = 10 * time.Second // for a client to say what it wants
)

// A request is the one message that a client sends. The answer is a byte with descriptors, or else the
// text of a refusal.
type request struct {
	Version uint32
	Want    uint32
	Key     uint64 // the epoch of a segment, or the client's nonce
}

const (
	wantSegment = iota + 1
	wantRing
)

var errNotYet = errors.New("its memory is not ready")

// Listener is where a process hands out shared memory: an abstract Unix socket named after its nonce. It is
// opened before the process joins, so a peer that finds none knows at once that there is nothing to share.
type Listener struct {
	nonce   wire.Nonce
	socket  *net.UnixListener
	log     *slog.Logger
	closing context.Context
	close   context.CancelFunc
	serving sync.WaitGroup

	mu        sync.Mutex
	segments  map[wire.Epoch]offer
	withdrawn []wire.Epoch // oldest first
	rings     *Rings
}

// An offer is an epoch's memory, or why there is none.
type offer struct {
	fd  int
	err error
}

// addressOf hides the nonce, which admits to a job: every user can list the names of sockets.
func addressOf(nonce wire.Nonce) *net.UnixAddr {
	sum := sha256.Sum256(binary.LittleEndian.AppendUint64(nil, uint64(nonce)))
	return &net.UnixAddr{Net: "unixpacket", Name: fmt.Sprintf("@braid/shm/%x", sum[:16])}
}

// Open tries shared memory out, and opens this process's Listener. An error says why there can be none.
func Open(nonce wire.Nonce, log *slog.Logger) (*Listener, error) {
	trial, err := createMemory(1)
	if err != nil {
		return nil, err
	}
	closeAll(trial)
	socket, err := net.ListenUnix("unixpacket", addressOf(nonce))
	if err != nil {
		return nil, err
	}
	l := &Listener{nonce: nonce, socket: socket, log: log, segments: map[wire.Epoch]offer{}}
	l.closing, l.close = context.WithCancel(context.Background())
	l.serving.Go(l.accept)
	return l, nil
}

// Close shuts the Listener. Memory that has been handed out stays usable.
func (l *Listener) Close() {
	l.close()
	_ = l.socket.Close()
	l.serving.Wait()
}

func (l *Listener) accept() {
	for {
		c, err := l.socket.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause) // out of descriptors, perhaps
		case !local.SameUser(c):
			_ = c.Close()
		default:
			l.serving.Go(func() { l.serve(c) })
		}
	}
}

func (l *Listener) serve(c *net.UnixConn) {
	defer func() { _ = c.Close() }()
	defer context.AfterFunc(l.closing, func() { _ = c.Close() })()
	_ = c.SetReadDeadline(time.Now().Add(requestLimit))
	var r request
	err := binary.Read(c, binary.LittleEndian, &r)
	_ = c.SetReadDeadline(time.Time{})
	switch {
	case err != nil:
	case r.Version == layoutVersion && r.Want == wantSegment:
		err = l.grantSegment(c, wire.Epoch(r.Key))
	case r.Version == layoutVersion && r.Want == wantRing:
		err = l.grantRing(c, wire.Nonce(r.Key))
	default:
		err = errors.New("it has another version of Braid, or another word size")
	}
	if err != nil {
		_, _ = c.Write([]byte(printable.Text(err.Error(), maxAnswer))) // a client that has gone needs no reason
	}
}

func (l *Listener) grantSegment(c *net.UnixConn, epoch wire.Epoch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	o, ok := l.segments[epoch]
	switch {
	case !ok:
		return errNotYet
	case o.err != nil:
		return o.err
	}
	return grant(c, o.fd)
}

func (l *Listener) offer(epoch wire.Epoch, o offer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments[epoch] = o
}

// Withdraw ends the offer of an epoch's memory, if there is one. Those who still come for it are refused, and
// not kept waiting.
func (l *Listener) Withdraw(epoch wire.Epoch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o, ok := l.segments[epoch]
	if !ok {
		return
	}
	closeAll(o.fd)
	l.segments[epoch] = offer{none, cmp.Or(o.err, errors.New("it has let go of its memory"))}
	l.withdrawn = append(l.withdrawn, epoch)
	if len(l.withdrawn) > maxWithdrawn {
		delete(l.segments, l.withdrawn[0])
		l.withdrawn = l.withdrawn[1:]
	}
}

func grant(c *net.UnixConn, fds ...int) error {
	_, _, err := c.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
	return err
}

// fetch asks at another process's Listener for so many descriptors, which are the caller's to close.
func fetch(ctx context.Context, nonce wire.Nonce, r request, count int) ([]int, error) {
	c, err := net.DialUnix("unixpacket", nil, addressOf(nonce))
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return nil, errors.New("it does not use shared memory")
	case errors.Is(err, unix.EAGAIN):
		return nil, errNotYet // too many clients at once
	case err != nil:
		return nil, err
	}
	defer func() { _ = c.Close() }()
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	fds, err := ask(c, r, count)
	if err != nil && ctx.Err() != nil {
		err = errors.New("it does not answer")
	}
	return fds, err
}

func ask(c *net.UnixConn, r request, count int) ([]int, error) {
	if !local.SameUser(c) {
		return nil, errors.New("it belongs to another user")
	}
	r.Version = layoutVersion
	if err := binary.Write(c, binary.LittleEndian, r); err != nil {
		return nil, err
	}
	answer, control := make([]byte, maxAnswer), make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controlLen, _, _, err := c.ReadMsgUnix(answer, control)
	if err != nil {
		return nil, err
	}
	fds := descriptorsIn(control[:controlLen])
	if len(fds) == count {
		return fds, nil
	}
	closeAll(fds...)
	switch refusal := string(answer[:n]); refusal {
	case errNotYet.Error():
		return nil, errNotYet
	case "\x00":
		return nil, errors.New("this process is out of descriptors")
	default:
		return nil, errors.New(printable.Text(refusal, maxAnswer))
	}
}

func descriptorsIn(control []byte) (all []int) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		all = append(all, fds...)
	}
	return all
}
