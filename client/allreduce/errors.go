package allreduce

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

// Errors to test for with errors.Is.
var (
	// ErrClosed is from a group that is closed, or on which Shrink or Grow has been called.
	ErrClosed = rank.ErrClosed
	// ErrNoMajority is from Shrink or Grow on the side of a job that may not go on.
	ErrNoMajority = member.ErrNoMajority
	// ErrExcluded is from Shrink or Grow on a rank that the others took for lost.
	ErrExcluded = rank.ErrExcluded
)

// RankLostError means that ranks died, froze, were cut off or closed the group. The others may Shrink.
// A rank that comes back after it was taken for lost finds itself in Ranks.
type RankLostError struct {
	Ranks  []int
	detail string
}

func (e *RankLostError) Error() string {
	return "allreduce: " + cmp.Or(e.detail, "lost "+ranklist.Format(e.Ranks))
}

// TimeoutError means that ranks are alive, but have not entered an operation within the Timeout.
// Ranks is empty if all have entered it and it is stuck on its way, or if a receive waited for AnyRank.
type TimeoutError struct {
	Ranks     []int
	Operation uint64 // counted from 1; 0 is Join
	// Verdicts are the diagnosis of the hang. There is none yet after a Timeout of a second or two.
	Verdicts []faulttol.Verdict
	detail   string
}

func (e *TimeoutError) Error() string {
	return "allreduce: " + cmp.Or(e.detail, fmt.Sprintf("operation %d: timed out waiting for %s", e.Operation, ranklist.Format(e.Ranks)))
}

// MismatchError means that ranks made unlike calls at the same point. Nothing of them was added together.
type MismatchError struct {
	Operation uint64 // counted from 1
	Calls     []Call // rarest first, and at most six; a rank over a second late is in none
	detail    string
}

// Call is one of the ways in which an operation was called.
type Call struct {
	Ranks []int
	What  string // such as "Sum on 1024 float32"
}

func (e *MismatchError) Error() string {
	return "allreduce: " + cmp.Or(e.detail, fmt.Sprintf("operation %d: unlike calls: %v", e.Operation, e.Calls))
}

// AbortError means that a rank called Abort, had the context of a call end, or moved on with Shrink or
// Grow while others made another call.
type AbortError struct {
	Rank   int
	Reason string
	detail string
}

func (e *AbortError) Error() string {
	return "allreduce: " + cmp.Or(e.detail, fmt.Sprintf("rank %d aborted: %s", e.Rank, e.Reason))
}

// publicError turns the Machine's errors into the ones above.
func publicError(err error) error {
	if err == nil {
		return nil
	}
	if f := (*rank.Failure)(nil); errors.As(err, &f) {
		return diagnosed(fromFailure(f), f)
	}
	if errors.Is(err, ErrClosed) || errors.Is(err, ErrWithdrawn) {
		return fmt.Errorf("allreduce: %w", err)
	}
	return err
}

func fromFailure(f *rank.Failure) error {
	op, who := collective.UserNumber(f.Operation), describe(f, f.Ranks)
	say := func(format string, args ...any) string {
		return fmt.Sprintf("operation %d: ", op) + fmt.Sprintf(format, args...)
	}
	switch f.Cause {
	case wire.Lost:
		return &RankLostError{ints(f.Ranks), say("lost %s: no answer to probes for BRAID_DEAD_AFTER; dead, frozen or cut off", who)}
	case wire.Left:
		return &RankLostError{ints(f.Ranks), say("lost %s: closed the group without finishing this operation", who)}
	case wire.Late:
		if len(f.Calls) > 0 && len(f.Ranks) == 0 {
			return &TimeoutError{nil, op, nil, fmt.Sprintf("timed out: no rank has answered the %v by %s after BRAID_TIMEOUT",
				f.Calls[0].Signature, describe(f, []wire.Rank{f.Origin}))}
		}
		if len(f.Calls) > 0 {
			return &TimeoutError{ints(f.Ranks), op, nil, fmt.Sprintf("timed out waiting for %s: alive, but it has not answered the %v by %s after BRAID_TIMEOUT",
				who, f.Calls[0].Signature, describe(f, []wire.Rank{f.Origin}))}
		}
		if len(f.Ranks) == 0 {
			return &TimeoutError{nil, op, nil, say("all ranks have entered it, and it has made no progress for BRAID_TIMEOUT; a path may be dropping its data")}
		}
		return &TimeoutError{ints(f.Ranks), op, nil, say("timed out waiting for %s: alive, but not in this operation after BRAID_TIMEOUT", who)}
	case wire.Mismatched:
		e := &MismatchError{Operation: op}
		var parts []string
		for _, c := range f.Calls {
			e.Calls = append(e.Calls, Call{ints(c.Ranks), c.Signature.String()})
			parts = append(parts, fmt.Sprintf("%s called %v", describe(f, c.Ranks), c.Signature))
		}
		e.detail = say("unlike calls: %s", strings.Join(parts, "; "))
		if slices.ContainsFunc(f.Calls, func(c wire.Call) bool { return c.Signature.Fused() }) {
			e.detail += "; every rank must give its Fuser the same lengths in the same order"
		}
		if slices.ContainsFunc(f.Calls, func(c wire.Call) bool { return c.Signature.Code != f.Calls[0].Signature.Code }) {
			e.detail += "; every rank must have the same BRAID_COMPRESS, and choose the same code for a call"
		}
		return e
	case wire.Regrouped:
		const reason = "called Shrink or Grow instead"
		return &AbortError{int(append(slices.Clone(f.Ranks), f.Origin)[0]), reason, say("%s %s", who, reason)}
	}
	return &AbortError{int(f.Origin), f.Reason, say("%s aborted: %s", describe(f, []wire.Rank{f.Origin}), f.Reason)}
}

// describe names ranks, and a lone rank's host.
func describe(f *rank.Failure, ranks []wire.Rank) string {
	if len(ranks) == 1 {
		return fmt.Sprintf("rank %d (%s)", ranks[0], f.Cards[ranks[0]].Name)
	}
	return ranklist.Format(ranks)
}

func ints(ranks []wire.Rank) (out []int) {
	for _, r := range ranks {
		out = append(out, int(r))
	}
	return out
}
