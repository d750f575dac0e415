package main

// #include "bridge.h"
import "C"

//export goSpin
func goSpin(out *C.bridge_failure, handle C.braid_request, limitMS C.int64_t) C.braid_status {
	return guard(out, func() error {
		o, err := find[operation](uint64(handle), "request", false)
		if err != nil {
			return err
		}
		o.Spin(milliseconds(int64(limitMS)))
		if err := await(o.Done(), 0); err != nil {
			return err
		}
		return o.outcome()
	})
}
