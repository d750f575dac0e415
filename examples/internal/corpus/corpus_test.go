package corpus

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "text.txt")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func encode(order binary.AppendByteOrder, text string) string {
	var raw []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		raw = order.AppendUint16(raw, unit)
	}
	return string(raw)
}

func TestEncodingsReadAlike(t *testing.T) {
	const clean = "Rays of light,\nréfractés 🌈\n\nby a prism.\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, content := range map[string]string{
		"clean":    clean,
		"mark":     "\ufeff" + clean,
		"CRLF":     crlf,
		"CR":       strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE": encode(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16BE": encode(binary.BigEndian, "\ufeff"+clean),
	} {
		text, err := Load(write(t, content), len(clean))
		require.NoError(t, err, name)
		require.Equal(t, clean, string(text), name)
	}
}

func TestUnusableFilesAreNamed(t *testing.T) {
	for path, want := range map[string]string{
		write(t, ""):            "is empty",
		write(t, "\ufeff \r\n"): "is empty",
		write(t, "12345678"):    "has 8 bytes of text, and one example takes 9",
		write(t, encode(binary.BigEndian, "unmarked")): "UTF-16 with a byte order mark",
		write(t, "\xff\xfe\x00\x00a\x00\x00\x00"):      "not text",
		write(t, "\x7fELF\x02\x01\x01\x00binary"):      "not text",
		filepath.Join(t.TempDir(), "absent"):           "no such file",
		t.TempDir():                                    "is a directory",
	} {
		_, err := Load(path, 9)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, path)
	}
}

func TestDefaultIsUsable(t *testing.T) {
	path, err := Default(t.Context())
	require.NoError(t, err)
	_, err = Load(path, 50_000)
	require.NoError(t, err)
}

func TestSearchFallsBack(t *testing.T) {
	root := t.TempDir()
	_, err := search("", root)
	require.ErrorContains(t, err, "-text")

	for i := len(shipped) - 1; i >= 0; i-- {
		want := filepath.Join(root, shipped[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(want), 0o700))
		require.NoError(t, os.WriteFile(want, nil, 0o600))
		got, err := search("", t.TempDir(), root)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("one\r\ntwo 🌈\r")
	f.Add("\xff\xfe\x00\xd8")
	f.Fuzz(func(t *testing.T, content string) {
		if text, err := decode([]byte(content)); err == nil {
			require.NotContains(t, string(text), "\r")
		}
		if !utf8.ValidString(content) || strings.Contains(content, "\x00") {
			return
		}
		want, err := decode([]byte("\ufeff" + content))
		require.NoError(t, err)
		got, err := decode([]byte(encode(binary.LittleEndian, "\ufeff"+content)))
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	})
}
