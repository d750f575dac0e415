//go:build !race

package kernel

func announce(_, _ []byte) {}
