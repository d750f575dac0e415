package main

// #include <stdlib.h>
// #include "nccl.h"
import "C"

import (
	"fmt"
	"os"
	"runtime/debug"
	"unsafe"

	"github.com/braid-collectives/braid/client/internal/nccl"
	"github.com/braid-collectives/braid/wire"
)

var ncclNetwork = nccl.NewNetwork(ncclLog)

func ncclLog(warning bool, line string) {
	text := C.CString(line)
	defer C.free(unsafe.Pointer(text))
	C.bridge_nccl_log(ncclBool(warning), text)
}

func ncclBool(b bool) C.int {
	if b {
		return 1
	}
	return 0
}

// ncclGuard turns an error or a panic into a warning and an ncclResult_t.
func ncclGuard(f func() error) (result C.int) {
	defer func() {
		if p := recover(); p != nil {
			ncclLog(true, fmt.Sprintf("internal error: %v\n%s", p, debug.Stack()))
			result = C.int(nccl.InternalError)
		}
	}()
	err := f()
	if err == nil {
		return C.int(nccl.Success)
	}
	ncclLog(true, err.Error())
	return C.int(nccl.ResultOf(err))
}

// ncclWith is ncclGuard for a call on an object, which it forgets if that is its last.
func ncclWith[T any](id C.nccl_id, kind string, last bool, f func(*T) error) C.int {
	return ncclGuard(func() error {
		object, err := find[T](uint64(id), kind, last)
		if err != nil {
			return nccl.Refuse("%#x is not a %s, or no longer", id, kind)
		}
		return f(object)
	})
}

//export goNcclStart
func goNcclStart(environ **C.char) C.int {
	return ncclGuard(func() error {
		adoptEnvironment(environ)
		return nil
	})
}

//export goNcclFinalize
func goNcclFinalize(owner C.uintptr_t) C.int {
	return ncclGuard(func() error {
		ncclNetwork.Finalize(nccl.Owner(owner))
		return nil
	})
}

//export goNcclSpeed
func goNcclSpeed() C.int { return C.int(nccl.Speed(os.DirFS("/sys/class/net"))) }

//export goNcclHasSwitch
func goNcclHasSwitch() C.int { return ncclBool(nccl.HasSwitch()) }

//export goNcclSupports
func goNcclSupports(element, op C.int) C.int { return ncclBool(ncclReduction(element, op).Supported()) }

//export goNcclListen
func goNcclListen(owner C.uintptr_t, handle unsafe.Pointer, listener *C.nccl_id) C.int {
	return ncclGuard(func() error {
		l, h, err := ncclNetwork.Listen(nccl.Owner(owner))
		if err == nil {
			*(*nccl.Handle)(handle) = h
			*listener = C.nccl_id(newHandle(l))
		}
		return err
	})
}

// An ncclComm is a connection or a collective communicator; NCCL's calls on requests are the same for both.
type ncclComm struct {
	*nccl.Requests
	conn       *nccl.Conn
	collective *nccl.Collective
	close      func()
}

func ncclConnID(c *nccl.Conn) C.nccl_id {
	if c == nil {
		return 0
	}
	return C.nccl_id(newHandle(&ncclComm{Requests: &c.Requests, conn: c, close: c.Close}))
}

//export goNcclConnect
func goNcclConnect(owner C.uintptr_t, handle unsafe.Pointer, comm *C.nccl_id) C.int {
	return ncclGuard(func() error {
		c, err := ncclNetwork.Connect(nccl.Owner(owner), (*nccl.Handle)(handle))
		*comm = ncclConnID(c)
		return err
	})
}

//export goNcclAccept
func goNcclAccept(listener C.nccl_id, comm *C.nccl_id) C.int {
	return ncclWith(listener, "listener", false, func(l *nccl.Listener) error {
		c, err := l.Accept()
		*comm = ncclConnID(c)
		return err
	})
}

//export goNcclAssemble
func goNcclAssemble(listener C.nccl_id, pointers *unsafe.Pointer, size, rank C.int, comm *C.nccl_id) C.int {
	return ncclWith(listener, "listener", false, func(l *nccl.Listener) error {
		defer l.Close() // NCCL closes it only after a success
		if size < 1 || size > wire.MaxRanks {
			return nccl.Refuse("a collective communicator has 1 to %d ranks, and not %d", wire.MaxRanks, size)
		}
		var handles []nccl.Handle
		for _, p := range unsafe.Slice(pointers, size) {
			handles = append(handles, *(*nccl.Handle)(p))
		}
		c, err := l.Assemble(handles, int(rank))
		if err == nil {
			*comm = C.nccl_id(newHandle(&ncclComm{Requests: &c.Requests, collective: c, close: c.Close}))
		}
		return err
	})
}

//export goNcclCloseListener
func goNcclCloseListener(listener C.nccl_id) C.int {
	return ncclWith(listener, "listener", true, func(l *nccl.Listener) error {
		l.Close()
		return nil
	})
}

//export goNcclClose
func goNcclClose(comm C.nccl_id) C.int {
	return ncclWith(comm, "communicator", true, func(c *ncclComm) error {
		c.close()
		return nil
	})
}

//export goNcclRelease
func goNcclRelease(comm C.nccl_id, region unsafe.Pointer, size C.size_t) C.int {
	return ncclWith(comm, "communicator", false, func(c *ncclComm) error {
		c.Release(unsafe.Slice((*byte)(region), size))
		return nil
	})
}
