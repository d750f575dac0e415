package nccl

import (
	"errors"
	"fmt"

	"github.com/braid-collectives/braid/client/allreduce"
)

// A Result is an ncclResult_t.
type Result int

// Those that the plugin gives.
const (
	Success         Result = 0
	InternalError   Result = 3
	InvalidArgument Result = 4
	InvalidUsage    Result = 5
	RemoteError     Result = 6
)

type argumentError struct{ error }

// Refuse returns an error about a call's own arguments.
func Refuse(format string, args ...any) error { return argumentError{fmt.Errorf(format, args...)} }

// ResultOf classifies an error. Those that blame no rank and no argument come from the settings, or from unlike calls.
func ResultOf(err error) Result {
	_, remote := blamed(err)
	switch {
	case err == nil:
		return Success
	case remote:
		return RemoteError
	case errors.As(err, new(argumentError)):
		return InvalidArgument
	}
	return InvalidUsage
}

// blamed returns the ranks that were lost, were late or gave up, if that is what the error is.
func blamed(err error) (ranks []int, ok bool) {
	if e, ok := errors.AsType[*allreduce.RankLostError](err); ok {
		return e.Ranks, true
	}
	if e, ok := errors.AsType[*allreduce.TimeoutError](err); ok {
		return e.Ranks, true
	}
	if e, ok := errors.AsType[*allreduce.AbortError](err); ok {
		return []int{e.Rank}, true
	}
	return nil, false
}
