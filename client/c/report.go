package main

// #include "bridge.h"
import "C"

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/faulttol"
)

//export goStats
func goStats(out *C.bridge_failure, handle C.braid_group, text *C.char, capacity C.size_t, length *C.size_t) C.braid_status {
	return report(out, handle, text, capacity, length, func(g *allreduce.Group, w io.Writer) error {
		return json.NewEncoder(w).Encode(g.Stats())
	})
}

//export goDiagnosis
func goDiagnosis(out *C.bridge_failure, handle C.braid_group, text *C.char, capacity C.size_t, length *C.size_t) C.braid_status {
	return report(out, handle, text, capacity, length, func(g *allreduce.Group, w io.Writer) error {
		return json.NewEncoder(w).Encode(append([]faulttol.Verdict{}, g.Diagnosis()...)) // never null
	})
}

//export goRecord
func goRecord(out *C.bridge_failure, handle C.braid_group, text *C.char, capacity C.size_t, length *C.size_t) C.braid_status {
	return report(out, handle, text, capacity, length, (*allreduce.Group).WriteRecord)
}

// report hands over what write makes as snprintf would: as much as fits, and the length of the whole.
func report(out *lastFailure, handle C.braid_group, text *C.char, capacity C.size_t, length *C.size_t,
	write func(*allreduce.Group, io.Writer) error,
) C.braid_status {
	return withGroup(out, handle, func(g *allreduce.Group) error {
		if length == nil || text == nil && capacity > 0 {
			return errNull
		}
		var whole strings.Builder
		if err := write(g, &whole); err != nil {
			return err
		}
		*length = C.size_t(whole.Len())
		if capacity > 0 {
			putString(text, int(min(capacity, *length+1)), whole.String())
		}
		return nil
	})
}
