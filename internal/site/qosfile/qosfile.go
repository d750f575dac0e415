// Package qosfile loads a policy from disk.
package qosfile

import (
	"path/filepath"

	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/internal/site/textfile"
)

const maxBytes = 1 << 20

// Load reads a policy file or an opensm.conf. The empty path gives nil, which is no policy.
func Load(path string) (*qos.Policy, error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Load(path, maxBytes)
	if err != nil {
		return nil, err
	}
	return qos.Parse(path, text, func(name string) (string, error) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		return textfile.Load(name, maxBytes)
	})
}
