package keyfile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/wire"
)

const maxTenantKeys = 1024

var tenantName = regexp.MustCompile(fmt.Sprintf(`^[A-Za-z0-9_-]{1,%d}$`, wire.MaxTenant))

// ReadTenants returns the keys in a directory's files TENANT.key and TENANT.ANYTHING.key. Hidden files and
// those with other endings, such as an editor leaves, are passed over. No tenant may have another's key, or
// the operator's.
func ReadTenants(dir string, operator wire.Key) ([]join.Credential, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("tenants: %w", err)
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		return strings.HasPrefix(e.Name(), ".") || !strings.EqualFold(filepath.Ext(e.Name()), ".key")
	})
	if len(entries) > maxTenantKeys {
		return nil, fmt.Errorf("tenants: %q has %d keys, and the limit is %d", dir, len(entries), maxTenantKeys)
	}
	var all []join.Credential
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		tenant, _, _ := strings.Cut(e.Name(), ".")
		if !tenantName.MatchString(tenant) {
			return nil, fmt.Errorf("tenants: %q: a tenant's name is up to %d letters, digits, - and _", path, wire.MaxTenant)
		}
		key, err := Read(path)
		if err != nil {
			return nil, fmt.Errorf("tenants: %w", err)
		}
		switch i := slices.IndexFunc(all, func(c join.Credential) bool { return bytes.Equal(c.Key, key) }); {
		case bytes.Equal(key, operator):
			return nil, fmt.Errorf("tenants: %q is the operator's key, with which a tenant could pose as a switch", path)
		case i < 0:
			all = append(all, join.Credential{Tenant: tenant, Key: key})
		case all[i].Tenant != tenant:
			return nil, fmt.Errorf("tenants: %q is also a key of tenant %s", path, all[i].Tenant)
		}
	}
	return all, nil
}
