// Package corpus reads the text that the examples learn from.
package corpus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Load returns the text in a file, which must have at least the given number of bytes.
// A byte order mark is dropped, UTF-16 that has one becomes UTF-8, and lines end in LF, so ranks
// agree on a text whichever editor saved their copy. Other bytes are kept as they are.
func Load(path string, atLeast int) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the text: %w", err)
	}
	text, err := decode(raw)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case len(bytes.TrimSpace(text)) == 0:
		return nil, fmt.Errorf("%s is empty: there is no text to learn from", path)
	case len(text) < atLeast:
		return nil, fmt.Errorf("%s is too short: it has %d bytes of text, and one example takes %d", path, len(text), atLeast)
	}
	return text, nil
}

func decode(raw []byte) ([]byte, error) {
	raw, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(raw, 0) >= 0 {
		return nil, errors.New("the file has zero bytes in it, so it is not text in UTF-8, or in UTF-16 with a byte order mark")
	}
	raw = bytes.ReplaceAll(raw, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(raw, []byte("\r"), []byte("\n")), nil
}

// Texts that ship with Go, best first. Some distributions leave out test data and documents.
var shipped = []string{"src/testdata/Isaac.Newton-Opticks.txt", "doc/go_spec.html", "src/net/http/server.go"}

// Default returns the path of a text in this machine's installation of Go.
func Default(ctx context.Context) (string, error) {
	// Without a go command the answer is empty, and the other places remain.
	answer, _ := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	return search(strings.TrimSpace(string(answer)), os.Getenv("GOROOT"), "/usr/local/go", "/usr/lib/go")
}

func search(roots ...string) (string, error) {
	for _, name := range shipped {
		for _, root := range roots {
			path := filepath.Join(root, name)
			if _, err := os.Stat(path); err == nil && root != "" {
				return path, nil
			}
		}
	}
	return "", errors.New("found no installation of Go to take a text from: name any text file with -text")
}
