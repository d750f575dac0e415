package allreduce

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnEndpointWritesOnceToEachLogThatIsOpen(t *testing.T) {
	var all logs
	var common, own, quiet strings.Builder
	logger := func(to *strings.Builder, level slog.Level) *slog.Logger {
		return slog.New(slog.NewTextHandler(to, &slog.HandlerOptions{Level: level}))
	}
	shared, separate, errorsOnly := logger(&common, slog.LevelWarn), logger(&own, slog.LevelWarn), logger(&quiet, slog.LevelError)
	oldest := all.add(logSink{logger: shared}, shared.With("job", "a"))
	all.add(logSink{logger: shared}, shared.With("job", "b"))
	leaving := all.add(logSink{logger: separate}, separate)
	all.add(logSink{logger: errorsOnly}, errorsOnly)

	log := slog.New(logHandler{logs: &all}).WithGroup("udp").With("port", 7)
	require.False(t, log.Enabled(t.Context(), slog.LevelInfo))
	log.Warn("first")
	all.remove(oldest)
	all.remove(leaving)
	log.Warn("second")
	require.Regexp(t, `^[^\n]*msg=first job=a udp.port=7\n[^\n]*msg=second job=b udp.port=7\n$`, common.String())
	require.Regexp(t, `^[^\n]*msg=first udp.port=7\n$`, own.String())
	require.Empty(t, quiet.String())
}
