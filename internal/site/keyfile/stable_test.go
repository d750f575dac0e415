package keyfile

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A file's key may never change, or ranks and switches of different releases would shut each other out.
// What these tests want is what the first release gives.

func TestOddFilesKeepTheirKeys(t *testing.T) {
	for name, c := range map[string]struct{ content, want string }{
		"a mark alone":                  {"\xff\xfe", ""},
		"two marks":                     {"\xff\xfe\xff\xfea\x00", "\ufeffa"},
		"an odd length":                 {"\xff\xfea\x00b", "\xff\xfea\x00b"},
		"UTF-16 with no mark":           {"a\x00b\x00", "a\x00b\x00"},
		"UTF-32":                        {"\xff\xfe\x00\x00a\x00\x00\x00", "\xff\xfe\x00\x00a\x00\x00\x00"},
		"a lone high surrogate":         {"\xfe\xff\xd8\x00\x00a\xd8\x00", "\ufffda\ufffd"},
		"two low surrogates":            {"\xfe\xff\xdc\x00\xdc\x00", "\ufffd\ufffd"},
		"UTF-8's mark before binary":    {"\ufeff\x80\n", "\ufeff\x80\n"},
		"UTF-16's mark before controls": {"\xff\xfe\x01\x00a\x00", "\xff\xfe\x01\x00a\x00"},
		"binary that passes for UTF-16": {"\xff\xfe\x80\x81\x82\x83", "\u8180\u8382"},
	} {
		assert.Equal(t, c.want, string(normalise([]byte(c.content))), name)
	}
}

func TestRandomFilesKeepTheirKeys(t *testing.T) {
	marks := []string{"", "\ufeff", "\xff\xfe", "\xfe\xff"}
	alphabets := []string{"\x00\r\n a\xd8\xdc\xfe\xff", "\xd8\xdb\xdc\xdfa", "\t\r\n ab\xc2\xa0", ""} // the last stands for any byte
	random, keys := rand.NewPCG(1, 2), sha256.New()
	for i := range 20_000 {
		content, alphabet := []byte(marks[i%4]), alphabets[i/4%4]
		for range random.Uint64() % 40 {
			b := byte(random.Uint64())
			if alphabet != "" {
				b = alphabet[int(b)%len(alphabet)]
			}
			content = append(content, b)
		}
		_, _ = fmt.Fprintf(keys, "%x\n", []byte(normalise(content)))
	}
	assert.Equal(t, "61d78b234f6b1c052394dfab46d9ba709efb7e9e72859a776506e81867e61dc0", fmt.Sprintf("%x", keys.Sum(nil)))
}
