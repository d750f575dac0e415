//go:build !(amd64 || arm64) || purego

package kernel

func simdSets() []*Set { return nil }
