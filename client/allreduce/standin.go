package allreduce

import (
	"log/slog"

	"github.com/braid-collectives/braid/internal/site/setting"
)

// A standIn is a variable of another library's that is set, and what became of it.
type standIn struct {
	setting.StandIn
	value, taken string
	err          error
}

type standIns []standIn

// readStandIns fills the fields that neither the caller nor a variable of ours has spoken for. The variables that
// it reads were not set for Braid's sake, so nothing in them is an error.
func readStandIns(cfg *Config) (all standIns) {
	text := func(value string) (string, error) { return value, nil }
	fields := map[string]func(string) bool{
		"BRAID_LOG": offer(&cfg.Log, text), "BRAID_INTERFACES": offer(&cfg.Interfaces, text), "BRAID_TRANSPORT": offer(&cfg.Transport, text),
		"BRAID_QPS": offer(&cfg.QPs, parseCount), "BRAID_STATIC_QPS": offer(&cfg.StaticQPs, parseBool),
		"BRAID_MIN_STRIPES": offer(&cfg.MinStripes, parseCount),
		"BRAID_DEAD_AFTER":  offer(&cfg.DeadAfter, parseDuration), "BRAID_STATS": offer(&cfg.Stats, text), "BRAID_SERVICE_LEVEL": offer(&cfg.ServiceLevel, parseByte),
	}
	for _, in := range setting.StandIns {
		value, _ := setting.Variable(in.Theirs)
		ours, _ := setting.Variable(in.Ours)
		if value == "" || ours != "" || in.Ours == "BRAID_LOG" && cfg.Logger != nil {
			continue
		}
		if taken, err := in.Translate(value); err != nil || taken != "" && fields[in.Ours](taken) {
			all = append(all, standIn{in, value, taken, err})
		}
	}
	return all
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

// sourceOf returns the other library's variable that one of ours got its value from, or "".
func (all standIns) sourceOf(ours string) string {
	for _, in := range all {
		if in.Ours == ours && in.err == nil {
			return in.Theirs
		}
	}
	return ""
}

func (all standIns) log(log *slog.Logger) {
	for _, in := range all {
		if in.err != nil {
			log.Warn("ignoring "+in.Theirs, "value", in.value, "why", in.err)
		} else {
			log.Info(in.Theirs+" stands in for "+in.Ours, "value", in.value, "as", in.taken)
		}
	}
}
