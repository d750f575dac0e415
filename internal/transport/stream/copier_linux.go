//go:build !portable

package stream

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/wire"
)

// keptResults is how many a copier holds at once. Connections that are further apart than that copy for themselves.
const keptResults = 4

// A copier gives the kernel a result once, however many connections it goes to: each is then lent the same pages. Those
// are the kernel's own, in a pipe, so they stay as they are for as long as any socket needs them.
type copier struct {
	kept    [keptResults]keptResult
	passage pipe // empty between calls
	sink    int  // /dev/null
	state   int
}

// The states of a copier.
const (
	unopened = iota
	working
	refused // by a sandbox, or a limit on pipes or descriptors
)

type pipe struct{ out, in int }

type keptResult struct {
	pipe
	order  uint64 // the result's; 0 for none
	length int
}

func (c *copier) open() bool {
	if c.state != unopened {
		return c.state == working
	}
	var err error
	c.sink, err = unix.Open("/dev/null", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	for _, p := range c.pipes() {
		ends := [2]int{none, none}
		if err == nil {
			err = unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC)
		}
		*p = pipe{ends[0], ends[1]}
		if err == nil {
			_, err = unix.FcntlInt(uintptr(p.in), unix.F_SETPIPE_SZ, wire.MaxFrame)
		}
	}
	c.state = working
	if err != nil {
		c.close()
	}
	return err == nil
}

func (c *copier) pipes() []*pipe {
	all := []*pipe{&c.passage}
	for i := range c.kept {
		all = append(all, &c.kept[i].pipe)
	}
	return all
}

// holds reports whether the kernel has a result, and gives it one that is newer than the oldest which it has.
func (c *copier) holds(order uint64, payload []byte) *keptResult {
	if !c.open() {
		return nil
	}
	oldest := &c.kept[0]
	for i := range c.kept {
		if k := &c.kept[i]; k.order == order {
			return k
		} else if k.order < oldest.order {
			oldest = k
		}
	}
	if order < oldest.order || !c.discard(oldest.out, oldest.length) {
		return nil
	}
	n, _, _ := unix.RawSyscall(unix.SYS_WRITE, uintptr(oldest.in), uintptr(unsafe.Pointer(&payload[0])), uintptr(len(payload)))
	if int(n) != len(payload) {
		c.close()
		return nil
	}
	oldest.order, oldest.length = order, len(payload)
	return oldest
}

// send writes a preamble and a result to a socket. It reports false, with nothing written, if it cannot help.
func (c *copier) send(fd int, preamble []byte, order uint64, payload []byte) (sent int, errno unix.Errno, ok bool) {
	k := c.holds(order, payload)
	if k == nil {
		return 0, 0, false
	}
	if n, _, _ := unix.RawSyscall6(unix.SYS_TEE, uintptr(k.out), uintptr(c.passage.in), uintptr(k.length), unix.SPLICE_F_NONBLOCK, 0, 0); int(n) != k.length {
		c.close()
		return 0, 0, false
	}
	lent := 0
	sent, errno = message(unix.SYS_SENDMSG, fd, [][]byte{preamble}, unix.MSG_NOSIGNAL|unix.MSG_MORE)
	if errno == 0 && sent == len(preamble) {
		lent = splice(c.passage.out, fd, k.length) // an error comes again with the next write
	}
	c.discard(c.passage.out, len(payload)-lent)
	return sent + lent, errno, true
}

func splice(from, to, length int) int {
	n, _, _ := unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(length), unix.SPLICE_F_NONBLOCK)
	return max(0, int(n))
}

// discard empties a pipe that has so many bytes.
func (c *copier) discard(out, length int) bool {
	if length == 0 {
		return true
	}
	if splice(out, c.sink, length) != length {
		c.close()
	}
	return c.state == working
}

func (c *copier) close() {
	if c.state == working {
		for _, p := range c.pipes() {
			_ = unix.Close(p.out)
			_ = unix.Close(p.in)
		}
		_ = unix.Close(c.sink)
	}
	c.state = refused
}
