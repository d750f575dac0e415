package keyfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Create writes 256 random bits, as a line of text, to a new file that only its owner can read. It never
// touches what is at path already, and does not follow a symbolic link there.
func Create(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("key file %q exists and is left as it is: to replace a key, remove it first", path)
	}
	if err != nil {
		return fmt.Errorf("key file: %w", err)
	}
	_, err = f.Write(draw())
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(path) // half a key could pass for a whole one
		return fmt.Errorf("key file: %w", err)
	}
	return nil
}

const drawnLen = 2*32 + 1

// draw returns the text of a new key file.
func draw() []byte {
	var key [32]byte
	_, _ = rand.Read(key[:]) // it cannot fail
	return fmt.Appendf(nil, "%x\n", key)
}
