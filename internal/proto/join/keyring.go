package join

import "github.com/braid-collectives/braid/wire"

// Credential is a key that a Gate accepts, and whose it is. The Gate's own key has the empty tenant.
type Credential struct {
	Tenant string
	Key    wire.Key
}

// A keyring finds a request's key by the id that comes with it, so a request with a wrong key costs no more for many tenants.
type keyring map[wire.KeyID][]Credential

func newKeyring(own wire.Key, tenants []Credential) keyring {
	ring := keyring{own.ID(): {{Key: own}}}
	for _, c := range tenants {
		ring[c.Key.ID()] = append(ring[c.Key.ID()], c)
	}
	return ring
}

func (ring keyring) signer(datagram []byte) (Credential, bool) {
	for _, c := range ring[wire.SignerOf(datagram)] {
		if c.Key.Signed(datagram) {
			return c, true
		}
	}
	return Credential{}, false
}
