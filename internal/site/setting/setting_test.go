package setting

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseDisabled(t *testing.T) {
	for text, want := range map[string]Disabled{
		"": {}, " , ": {}, "simd": {SIMD: true}, "GSO, gro,": {GSO: true, GRO: true}, "gro\tsimd gro": {SIMD: true, GRO: true},
		"migrate": {Migrate: true}, "mux": {Mux: true},
	} {
		got, err := ParseDisabled(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	_, err := ParseDisabled("gso,avx")
	require.EqualError(t, err, `"avx" is not one of simd, gso, gro, singlecopy, ebpf, fanout, migrate, mux, splice`)
}

func TestLogger(t *testing.T) {
	for text, level := range map[string]slog.Level{
		"": slog.LevelWarn, "error": slog.LevelError, "warn": slog.LevelWarn, "INFO": slog.LevelInfo, "debug": slog.LevelDebug,
	} {
		log, err := Logger(text)
		require.NoError(t, err)
		require.True(t, log.Enabled(t.Context(), level) && !log.Enabled(t.Context(), level-1), text)
	}
	_, err := Logger("loud")
	require.ErrorContains(t, err, `"loud" is not one of`)
}

func TestCheckBuffer(t *testing.T) {
	for bytes, ok := range map[int64]bool{-1: false, 0: true, 65535: false, 65536: true, 212992: true, 1<<30 - 1: true, 1 << 30: false} {
		require.Equal(t, ok, CheckBuffer(bytes) == nil, bytes)
	}
}

func TestRandomIsSeededAfresh(t *testing.T) {
	require.NotEqual(t, Random().Uint64(), Random().Uint64())
}

func FuzzLists(f *testing.F) {
	f.Add("GSO, gro,")
	f.Add("a:1,,[::1]:2 b")
	f.Fuzz(func(t *testing.T, text string) {
		items := List(text)
		require.NotContains(t, items, "")
		require.Equal(t, items, List(strings.Join(items, ",")))
		if words, err := Words(text, "gso", "gro"); err == nil {
			require.Len(t, words, len(items))
			require.Subset(t, []string{"gso", "gro"}, words)
		}
	})
}
