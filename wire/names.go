package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// Known reports whether this version has such a kind.
func (k Kind) Known() bool {
	return k == kindVersion || k == KindPartial || k == KindResult || k == KindAck || k == KindNumbering || k == KindPiece || newMessage(k) != nil
}

// Name is the kind's name in docs/protocol.md.
func (k Kind) Name() string {
	switch k {
	case kindVersion:
		return "VersionRefusal"
	case KindPartial:
		return "Partial"
	case KindResult:
		return "Result"
	case KindAck:
		return "Ack"
	case KindNumbering:
		return "Numbering"
	case KindPiece:
		return "Piece"
	}
	if m := newMessage(k); m != nil {
		return strings.TrimPrefix(fmt.Sprintf("%T", m), "*wire.")
	}
	return fmt.Sprintf("kind(%d)", uint8(k))
}

// Tag is eight hexadecimal digits by which people can tell epochs apart. The token is a secret, and its tag is not.
func (t Token) Tag() string {
	sum := sha256.Sum256(le.AppendUint64([]byte("braid tag"), uint64(t)))
	return hex.EncodeToString(sum[:4])
}
