package seal

import (
	"crypto/cipher"
	"slices"
)

// TagLen is what a Cipher adds to each message.
const TagLen = 16

// A Cipher seals or opens one direction of a stream. Nothing there is lost or reordered, so both ends count the
// messages, and one that is out of place does not open.
type Cipher struct {
	aead  cipher.AEAD
	count uint64
	nonce [12]byte
}

// Stream returns the Ciphers of a stream that belongs to the session, or nil if that is nil. Each end has drawn half
// of the salt, so neither can be made to use a key twice.
func (s *Session) Stream(salt []byte) (out, in *Cipher) {
	if s == nil {
		return nil, nil
	}
	own := Session{secret: s.secret, context: slices.Concat(s.context, []byte("braid stream"), salt), first: s.first}
	return &Cipher{aead: own.derived().out}, &Cipher{aead: own.derived().in}
}

func (c *Cipher) next() []byte {
	c.count++
	le.PutUint64(c.nonce[:], c.count)
	return c.nonce[:]
}

// Seal writes the next message to dst, which has room for it and is apart from plain or begins with it.
func (c *Cipher) Seal(dst, plain []byte) { c.aead.Seal(dst[:0], c.next(), plain, nil) }

// Open writes what the next message holds to dst, likewise.
func (c *Cipher) Open(dst, sealed []byte) error {
	if _, err := c.aead.Open(dst[:0], c.next(), sealed, nil); err != nil {
		return ErrForged
	}
	return nil
}
