package allreduce

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
)

// A logSink is where a Config sends its log: to its Logger, or else to standard error from some level on.
type logSink struct {
	logger *slog.Logger
	level  string
}

// logs are those of an endpoint's groups. What the endpoint itself has to say concerns them all, and goes to each sink
// once, by way of the oldest group that has it.
type logs struct {
	mu   sync.RWMutex // held while writing, so that nothing reaches the log of a group that has closed
	uses []*logUse
}

type logUse struct {
	sink    logSink
	handler slog.Handler
}

func (l *logs) add(sink logSink, logger *slog.Logger) *logUse {
	l.mu.Lock()
	defer l.mu.Unlock()
	use := &logUse{sink, logger.Handler()}
	l.uses = append(l.uses, use)
	return use
}

func (l *logs) remove(use *logUse) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uses = slices.DeleteFunc(l.uses, func(other *logUse) bool { return other == use })
}

// logHandler writes to logs.
type logHandler struct {
	logs   *logs
	derive []func(slog.Handler) slog.Handler
}

func (h logHandler) Enabled(ctx context.Context, level slog.Level) bool {
	h.logs.mu.RLock()
	defer h.logs.mu.RUnlock()
	return slices.ContainsFunc(h.logs.uses, func(use *logUse) bool { return use.handler.Enabled(ctx, level) })
}

func (h logHandler) Handle(ctx context.Context, record slog.Record) (err error) {
	h.logs.mu.RLock()
	defer h.logs.mu.RUnlock()
	written := map[logSink]bool{}
	for _, use := range h.logs.uses {
		if written[use.sink] || !use.handler.Enabled(ctx, record.Level) {
			continue
		}
		written[use.sink] = true
		handler := use.handler
		for _, derive := range h.derive {
			handler = derive(handler)
		}
		err = errors.Join(err, handler.Handle(ctx, record.Clone()))
	}
	return err
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.with(func(inner slog.Handler) slog.Handler { return inner.WithAttrs(slices.Clone(attrs)) })
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return h.with(func(inner slog.Handler) slog.Handler { return inner.WithGroup(name) })
}

func (h logHandler) with(derive func(slog.Handler) slog.Handler) slog.Handler {
	return logHandler{h.logs, append(slices.Clip(h.derive), derive)}
}
