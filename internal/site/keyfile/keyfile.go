// Package keyfile makes and reads the secret that ranks and switches share.
package keyfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/braid-collectives/braid/wire"
)

const (
	minKey  = 16
	maxFile = 4096
)

// Read returns the key in a file, or the empty key if path is empty.
//
// A file of text gives the same key however it was saved: a byte-order mark, UTF-16, the kind of line ends
// and blanks at either end make no difference. Any other file is the key as it is.
func Read(path string) (wire.Key, error) {
	if path == "" {
		return nil, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	defer func() { _ = f.Close() }()
	content, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	if len(content) > maxFile {
		return nil, fmt.Errorf("key file %q is longer than %d bytes: is it the right file?", path, maxFile)
	}
	key := normalise(content)
	if len(key) < minKey {
		return nil, fmt.Errorf("key file %q holds %d bytes, and a key needs %d: make one with `switchd keygen FILE`",
			path, len(key), minKey)
	}
	return key, nil
}

func normalise(content []byte) wire.Key {
	text := strings.TrimPrefix(decode(content), "\ufeff")
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }) {
		return content
	}
	return wire.Key(strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)))
}

// decode undoes UTF-16 that has a byte-order mark. x/text's decoder would change the key of some binary files:
// it makes one U+FFFD of two low surrogates in a row, where this makes two, and it decodes odd lengths.
func decode(content []byte) string {
	var order binary.ByteOrder = binary.LittleEndian
	if bytes.HasPrefix(content, []byte{0xfe, 0xff}) {
		order = binary.BigEndian
	}
	if len(content) < 2 || len(content)%2 != 0 || order.Uint16(content) != 0xfeff {
		return string(content)
	}
	units := make([]uint16, len(content)/2)
	for i := range units {
		units[i] = order.Uint16(content[2*i:])
	}
	return string(utf16.Decode(units))
}
