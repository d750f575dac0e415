// Package crc computes CRC32C at the lengths of Braid's packets, and can copy in the same pass.
//
// hash/crc32 defines it. That is quick on long buffers, but takes three times as long on one payload.
package crc

import "hash/crc32"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Copy copies src to the start of dst, which must not overlap it, and returns its checksum.
func Copy(dst, src []byte) uint32 { return copySumming(dst[:len(src)], src) }

// Update continues a checksum, which starts from 0.
func Update(sum uint32, b []byte) uint32 { return update(sum, b) }

func plainCopy(dst, src []byte) uint32 { return plainUpdate(0, dst[:copy(dst, src)]) }

func plainUpdate(sum uint32, b []byte) uint32 { return crc32.Update(sum, castagnoli, b) }
