// Package textfile reads the files that people write.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file as UTF-8 with plain line ends and blanks, however it was pasted. It may be in
// UTF-16 if it has a byte-order mark.
func Read(path string, r io.Reader, limit int) (string, error) {
	content, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if len(content) > limit {
		return "", fmt.Errorf("%s is longer than %d MiB, which is the limit", path, limit>>20)
	}
	content, _, err = transform.Bytes(encoding.BOMOverride(transform.Nop), content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	text := strings.TrimRight(string(content), "\x00\x1a")
	text = strings.Map(plain, strings.ReplaceAll(text, "\r\n", "\n"))
	if i := strings.IndexFunc(text, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }); i >= 0 {
		return "", fmt.Errorf("%s:%d: this is not text in UTF-8, or in UTF-16 with a byte-order mark: it has the byte %#02x; save it as UTF-8",
			path, 1+strings.Count(text[:i], "\n"), text[i])
	}
	return unfence(path, text)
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
