package nccl

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
)

// A Sink takes one line for NCCL's log.
type Sink func(warning bool, line string)

// logger leaves it to NCCL_DEBUG which lines are shown, unless BRAID_LOG is set.
func (sink Sink) logger() *slog.Logger {
	var least slog.Level
	if least.UnmarshalText([]byte(variable("BRAID_LOG"))) != nil {
		least = slog.LevelInfo
	}
	return slog.New(logHandler{sink: sink, least: least})
}

// listenerLogger is for a join that nobody need ever come to.
func (sink Sink) listenerLogger() *slog.Logger {
	return Sink(func(warning bool, line string) {
		if !strings.HasPrefix(line, "joining") {
			sink(warning, line)
		}
	}).logger()
}

type logHandler struct {
	sink  Sink
	least slog.Level
	attrs string
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.least }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	line := record.Message + h.attrs
	record.Attrs(func(attr slog.Attr) bool {
		line += formatAttr(attr)
		return true
	})
	h.sink(record.Level >= slog.LevelWarn, line)
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.attrs += formatAttr(attr)
	}
	return h
}

func (h logHandler) WithGroup(string) slog.Handler { return h }

func formatAttr(attr slog.Attr) string {
	value := attr.Value.Resolve().String()
	quoted := strconv.Quote(value)
	if value == "" || strings.Contains(value, " ") || len(quoted) != len(value)+2 {
		value = quoted
	}
	return " " + attr.Key + "=" + value
}
