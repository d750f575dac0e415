// Package textfile reads the files that people write.
package textfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Read returns a file as UTF-8 with plain line ends and blanks, however it was saved or pasted.
func Read(path string, r io.Reader, limit int) (string, error) {
	content, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if len(content) > limit {
		return "", fmt.Errorf("%s is longer than %d MiB, which is the limit", path, limit>>20)
	}
	text := strings.TrimRight(decode(content), "\x00\x1a")
	if isPlain(content) {
		return unfence(path, text)
	}
	text = strings.Map(plain, strings.ReplaceAll(text, "\r\n", "\n"))
	if i := strings.IndexFunc(text, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }); i >= 0 {
		return "", fmt.Errorf("%s:%d: this is not text: it has the byte %#02x", path, 1+strings.Count(text[:i], "\n"), text[i])
	}
	return unfence(path, text)
}

func isPlain(content []byte) bool {
	for _, b := range content {
		if (b < ' ' || b > '~') && b != '\n' && b != '\t' {
			return false
		}
	}
	return true
}

// Open opens an ordinary file, and refuses anything else, such as a pipe that would block.
func Open(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not an ordinary file", path)
	}
	return os.Open(path)
}

// Load is Open and Read.
func Load(path string, limit int) (string, error) {
	r, err := Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = r.Close() }()
	return Read(path, r, limit)
}

// plain maps what editors and web pages put in a text to what the writer meant. Bytes of another encoding
// become U+FFFD, which a comment may hold and a name may not.
func plain(r rune) rune {
	switch {
	case r == '\r':
		return '\n'
	case r == '\n' || r == '\t' || r >= ' ' && r <= '~':
		return r
	case r == '\ufeff' || r == '\u200b':
		return -1
	case unicode.IsSpace(r):
		return ' '
	}
	return r
}

// decode undoes UTF-16, known by its byte-order mark or by the zero half of its first character.
func decode(content []byte) string {
	var order binary.ByteOrder
	switch {
	case len(content) < 2 || len(content)%2 != 0:
		return string(content)
	case bytes.HasPrefix(content, []byte{0xff, 0xfe}) || content[0] != 0 && content[1] == 0:
		order = binary.LittleEndian
	case bytes.HasPrefix(content, []byte{0xfe, 0xff}) || content[0] == 0 && content[1] != 0:
		order = binary.BigEndian
	default:
		return string(content)
	}
	units := make([]uint16, len(content)/2)
	for i := range units {
		units[i] = order.Uint16(content[2*i:])
	}
	return string(utf16.Decode(units))
}
