package keyfile

import "github.com/braid-collectives/braid/wire"

// Choose returns the key of a process that was given a key file, or was told to be insecure, or neither.
func Choose(path string, _ bool) (wire.Key, error) { return Read(path) }
