package keyfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/wire"
)

func TestReadTenants(t *testing.T) {
	const one, two, three, operator = "the first of the keys", "the second of the keys", "the third of the keys", "the operator's own key"
	read := func(files map[string]string) ([]join.Credential, error) {
		dir := t.TempDir()
		for name, content := range files {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
		return ReadTenants(dir, wire.Key(operator))
	}
	got, err := read(map[string]string{
		"red.key": one + "\r\n", "red.2027.key": two, "red.copy.key": two, "sky-1.KEY": three, "red.key~": "x", ".red.key": "x", "README": "x",
	})
	require.NoError(t, err)
	require.Equal(t, []join.Credential{{Tenant: "red", Key: wire.Key(two)}, {Tenant: "red", Key: wire.Key(one)}, {Tenant: "sky-1", Key: wire.Key(three)}}, got)

	for want, files := range map[string]map[string]string{
		"also a key of tenant a": {"a.key": one, "b.key": one + "\n"},
		"the operator's key":     {"a.key": operator},
		"a tenant's name":        {"a b.key": one},
		"holds 0 bytes":          {"a.key": ""},
	} {
		_, err = read(files)
		require.ErrorContains(t, err, want)
	}
}
