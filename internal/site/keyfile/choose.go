package keyfile

import "github.com/braid-collectives/braid/wire"

// Choose returns the key in a file if there is a path, or else the empty key if insecure, or else the user's own.
func Choose(path string, insecure bool) (wire.Key, error) {
	if path != "" || insecure {
		return Read(path)
	}
	return Own()
}
