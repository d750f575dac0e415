//go:build !amd64 || purego || race

package crc

// The race detector cannot see into assembly, and must see who reads a caller's tensor.

func copySumming(dst, src []byte) uint32 { return plainCopy(dst, src) }

func update(sum uint32, b []byte) uint32 { return plainUpdate(sum, b) }
