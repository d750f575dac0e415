package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// MaxRanks is the number of ranks that a packet can tell apart.
const MaxRanks = 1 << 16

// Rank numbers a member of an epoch, from 0.
type Rank uint16

// Epoch names one membership of a job. It is random, and never used twice.
type Epoch uint64

func (e Epoch) String() string { return fmt.Sprintf("%016x", uint64(e)) }

// Token stands for an epoch in data and control packets. Only holders of the key can derive it.
type Token uint64

// Tag is eight hexadecimal digits by which people can tell epochs apart. The token is a secret, and its tag is not.
func (t Token) Tag() string {
	sum := sha256.Sum256(le.AppendUint64([]byte("braid tag"), uint64(t)))
	return hex.EncodeToString(sum[:4])
}

// Nonce names one process in a handshake. It is random.
type Nonce uint64

// Operation numbers the collectives of an epoch, from 0.
type Operation uint64

// Block numbers the blocks of an operation, from 0.
type Block uint64

// Seq numbers the data packets of a hop. It wraps.
type Seq uint32

// Since is how far s is ahead of t: negative if it is behind.
func (s Seq) Since(t Seq) int { return int(int32(s - t)) }
