package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"unsafe"

	"github.com/braid-collectives/braid/client/allreduce"
)

//export goConvert
func goConvert(out *C.bridge_failure, dst unsafe.Pointer, to C.braid_type, src unsafe.Pointer, from C.braid_type, count C.size_t) C.braid_status {
	return guard(out, func() error {
		switch {
		case to == C.BRAID_FLOAT16 && from == C.BRAID_FLOAT32:
			return convert(allreduce.ToFloat16, dst, src, count)
		case to == C.BRAID_BFLOAT16 && from == C.BRAID_FLOAT32:
			return convert(allreduce.ToBFloat16, dst, src, count)
		case to == C.BRAID_FLOAT32 && from == C.BRAID_FLOAT16:
			return convert(allreduce.FromFloat16, dst, src, count)
		case to == C.BRAID_FLOAT32 && from == C.BRAID_BFLOAT16:
			return convert(allreduce.FromBFloat16, dst, src, count)
		}
		return refuse("one type of a conversion must be BRAID_FLOAT32, and the other BRAID_FLOAT16 or BRAID_BFLOAT16")
	})
}

func convert[D, S allreduce.Element](each func([]D, []S), dst, src unsafe.Pointer, count C.size_t) error {
	to, dstErr := view[D]("dst", dst, count, 1)
	from, srcErr := view[S]("src", src, count, 1)
	if err := cmp.Or(dstErr, srcErr); err != nil {
		return err
	}
	if uintptr(dst) < uintptr(src)+uintptr(count)*unsafe.Sizeof(S(0)) && uintptr(src) < uintptr(dst)+uintptr(count)*unsafe.Sizeof(D(0)) {
		return refuse("dst and src overlap")
	}
	each(to, from)
	return nil
}
