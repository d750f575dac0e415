package main

// #include "bridge.h"
import "C"

import "github.com/braid-collectives/braid/client/allreduce"

// describeMessage is outcome, and after success also writes the envelope, unless that is NULL.
func (o *operation) describeMessage(out *C.braid_envelope) error {
	err := o.outcome()
	if err == nil && out != nil {
		*out = envelopeOf(o.Envelope())
	}
	return err
}

func envelopeOf(e allreduce.Envelope) C.braid_envelope {
	return C.braid_envelope{rank: C.int32_t(e.Rank), tag: C.int32_t(e.Tag), count: C.uint64_t(e.Count), bytes: C.uint64_t(e.Bytes)}
}

//export goEnvelope
func goEnvelope(out *C.bridge_failure, handle C.braid_request, envelope *C.braid_envelope) C.braid_status {
	return guard(out, func() error {
		o, err := find[operation](uint64(handle), "request", false)
		switch {
		case err != nil:
			return err
		case envelope == nil:
			return refuse("envelope is NULL")
		case await(o.Done(), 0) != nil:
			return errPending
		}
		return o.describeMessage(envelope)
	})
}

//export goWithdraw
func goWithdraw(out *C.bridge_failure, handle C.braid_request) C.braid_status {
	return guard(out, func() error {
		o, err := find[operation](uint64(handle), "request", false)
		if err == nil {
			o.Withdraw()
		}
		return err
	})
}
