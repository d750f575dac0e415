package testnet

import (
	"context"
	"errors"

	"github.com/braid-collectives/braid/internal/testing/need"
)

// T is the part of testing.TB that ForTest uses, so that programs do not link package testing.
type T interface {
	need.T
	Context() context.Context
	Cleanup(func())
	Error(args ...any)
}

// ForTest builds a network that lasts until the end of a test. Where networks cannot be built the test
// ends as need.Lacking says.
func ForTest(t T, config Config) *Network {
	t.Helper()
	network, err := Build(t.Context(), config)
	if errors.Is(err, errUnavailable) {
		need.Lacking(t, err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := network.Close(); err != nil {
			t.Error(err)
		}
	})
	return network
}

// Require skips a test, or fails it, where ForTest would. It is for tests of programs that call Build.
func Require(t T) {
	t.Helper()
	if err := ForTest(t, Star(1, Unshaped)).Close(); err != nil {
		t.Fatal(err)
	}
}
