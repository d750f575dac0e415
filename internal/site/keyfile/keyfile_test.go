package keyfile

import (
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func read(t *testing.T, content string) (wire.Key, error) {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return Read(path)
}

func asUTF16(order binary.AppendByteOrder, text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestTextGivesOneKeyHoweverItWasSaved(t *testing.T) {
	const want = "sésame, ouvre-toi\n🔑"
	windows := strings.ReplaceAll(want+"\n", "\n", "\r\n")
	for _, content := range []string{
		want, want + "\n", " \t" + want + "\n\n", windows, "\ufeff" + windows,
		asUTF16(binary.LittleEndian, windows), asUTF16(binary.BigEndian, want),
	} {
		key, err := read(t, content)
		require.NoError(t, err)
		require.Equal(t, want, string(key), "%q", content)
	}
}

func TestOtherFilesAreTheKeyAsTheyAre(t *testing.T) {
	for _, content := range []string{" 0123456789\x00abcdef\r\n", "\xff\xfe0123456789abcdef\n", strings.Repeat("\x80", maxFile)} {
		key, err := read(t, content)
		require.NoError(t, err)
		require.Equal(t, content, string(key))
	}
}

func TestErrorsNameTheCauseAndNotTheKey(t *testing.T) {
	for content, want := range map[string]string{
		"": "holds 0 bytes", "secret-secret-s\n": "holds 15 bytes", strings.Repeat("secret", 700): "longer than 4096 bytes",
	} {
		_, err := read(t, content)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
	}
	_, err := Read(filepath.Join(t.TempDir(), "absent"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = Read(t.TempDir())
	require.ErrorContains(t, err, "is a directory")
}

func TestNoPathIsNoKey(t *testing.T) {
	key, err := Read("")
	require.NoError(t, err)
	require.Empty(t, key)
}

func FuzzNormalise(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r\x00\n\x00"))
	f.Add([]byte("a key\r\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		key := string(normalise(content))
		if key == string(content) {
			return
		}
		require.NotContains(t, key, "\r")
		require.Equal(t, key, string(normalise([]byte(asUTF16(binary.BigEndian, key+"\r\n")))))
	})
}
