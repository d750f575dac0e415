package textfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMarkSaysTheEncoding(t *testing.T) {
	for _, content := range []string{"é\n", "\ufeffé\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		text, err := Read("f", strings.NewReader(content), 100)
		assert.NoError(t, err, "%q", content)
		assert.Equal(t, "é\n", text, "%q", content)
	}
}

func TestOtherWideEncodingsAreRefused(t *testing.T) {
	for _, content := range []string{"a\x00b\x00", "\x00a\x00b", "\xff\xfe\x00\x00a\x00\x00\x00"} {
		_, err := Read("f", strings.NewReader(content), 100)
		assert.EqualError(t, err, "f:1: this is not text in UTF-8, or in UTF-16 with a byte-order mark: it has the byte 0x00; save it as UTF-8", "%q", content)
	}
}
