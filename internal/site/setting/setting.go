// Package setting reads the settings that ranks and switches have in common.
package setting

import (
	crand "crypto/rand"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
)

// List splits a list at commas and blanks.
func List(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}

// Words reads a list, in any case, all of whose items are among the known ones.
func Words(text string, known ...string) ([]string, error) {
	words := List(strings.ToLower(text))
	for _, w := range words {
		if !slices.Contains(known, w) {
			return nil, fmt.Errorf("%q is not one of %s", w, strings.Join(known, ", "))
		}
	}
	return words, nil
}

// Disabled lists the fast paths that are turned off.
type Disabled struct{ SIMD, GSO, GRO, EBPF, Fanout, Migrate, Mux, Splice bool }

// ParseDisabled reads a list out of simd, gso, gro, ebpf, fanout, migrate, mux and splice. The word singlecopy is taken too, and
// turns nothing off.
func ParseDisabled(text string) (Disabled, error) {
	words, err := Words(text, "simd", "gso", "gro", "singlecopy", "ebpf", "fanout", "migrate", "mux", "splice")
	has := func(word string) bool { return slices.Contains(words, word) }
	return Disabled{has("simd"), has("gso"), has("gro"), has("ebpf"), has("fanout"), has("migrate"), has("mux"), has("splice")}, err
}

// Logger returns a logger to standard error at a level: error, warn (also if empty), info or debug.
func Logger(level string) (*slog.Logger, error) {
	levels := map[string]slog.Level{
		"": slog.LevelWarn, "error": slog.LevelError, "warn": slog.LevelWarn, "info": slog.LevelInfo, "debug": slog.LevelDebug,
	}
	l, ok := levels[strings.ToLower(level)]
	if !ok {
		return nil, fmt.Errorf("%q is not one of error, warn, info, debug", level)
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: l})), nil
}

// CheckBuffer refuses a socket buffer that could not hold one batch. Zero stands for the default.
func CheckBuffer(bytes int64) error {
	if bytes != 0 && (bytes < 64<<10 || bytes >= 1<<30) {
		return fmt.Errorf("%d bytes is out of range: a socket buffer is at least 64K and under 1G", bytes)
	}
	return nil
}

// Random returns a generator fit for secrets, seeded by the OS.
func Random() *rand.Rand {
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // it never fails
	return rand.New(rand.NewChaCha8(seed))
}
