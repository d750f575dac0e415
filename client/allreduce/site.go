package allreduce

import (
	"github.com/braid-collectives/braid/internal/site/setting"
)

// A loan is a variable of another library's that is set, and what became of it.
type loan struct {
	setting.Loan
	value, taken string
	err          error
}

// borrow fills the fields that neither the caller nor a variable of ours has spoken for. The variables that
// it reads were not set for Braid's sake, so nothing in them is an error.
func (s *settings) borrow() {
	text := func(value string) (string, error) { return value, nil }
	fields := map[string]func(string) bool{
		"BRAID_LOG": offer(&s.Log, text), "BRAID_INTERFACES": offer(&s.Interfaces, text), "BRAID_TRANSPORT": offer(&s.Transport, text),
		"BRAID_QPS": offer(&s.QPs, parseCount), "BRAID_STATIC_QPS": offer(&s.StaticQPs, parseBool),
		"BRAID_MIN_STRIPES": offer(&s.MinStripes, parseCount),
		"BRAID_DEAD_AFTER":  offer(&s.DeadAfter, parseDuration), "BRAID_STATS": offer(&s.Stats, text), "BRAID_SERVICE_LEVEL": offer(&s.ServiceLevel, parseByte),
	}
	for _, l := range setting.Loans {
		value, _ := setting.Variable(l.Theirs)
		ours, _ := setting.Variable(l.Ours)
		if value == "" || ours != "" || l.Ours == "BRAID_LOG" && s.Logger != nil {
			continue
		}
		if taken, err := l.Translate(value); err != nil || taken != "" && fields[l.Ours](taken) {
			s.loans = append(s.loans, loan{l, value, taken, err})
		}
	}
}

// offer returns a function that sets a field if it is zero, and reports whether it did.
func offer[T comparable](field *T, parse func(string) (T, error)) func(string) bool {
	return func(text string) bool {
		var zero T
		value, err := parse(text)
		if err != nil || *field != zero {
			return false
		}
		*field = value
		return true
	}
}

// lender returns the other library's variable that one of ours got its value from, or "".
func (s *settings) lender(ours string) string {
	for _, l := range s.loans {
		if l.Ours == ours && l.err == nil {
			return l.Theirs
		}
	}
	return ""
}

// borrowed reports whether one of our variables got its value from another library's.
func (s *settings) borrowed(ours string) bool { return s.lender(ours) != "" }

func (s *settings) logLoans() {
	for _, l := range s.loans {
		switch {
		case l.err != nil:
			s.Logger.Warn("ignoring "+l.Theirs, "value", l.value, "why", l.err)
		default:
			s.Logger.Info(l.Theirs+" stands in for "+l.Ours, "value", l.value, "as", l.taken)
		}
	}
}
