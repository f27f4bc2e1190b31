package task

import (
	"crypto/ed25519"
	"fmt"
	"time"
)

// Succession is a signing key's word that another has taken its place.
type Succession struct {
	Key       ed25519.PublicKey `json:"key"`
	Next      ed25519.PublicKey `json:"next"`
	At        time.Time         `json:"at"`
	Signature []byte            `json:"signature"`
}

// Succeed has key vouch for next.
func Succeed(key ed25519.PrivateKey, next ed25519.PublicKey, at time.Time) Succession {
	s := Succession{Key: ed25519.PublicKey(key[ed25519.SeedSize:]), Next: next, At: at.UTC().Truncate(time.Second)}
	s.Signature = ed25519.Sign(key, s.text())
	return s
}

func (s Succession) text() []byte {
	return fmt.Appendf(nil, "sluice succession\n%x\n%x\n%d\n", []byte(s.Key), []byte(s.Next), s.At.Unix())
}

// Lineage returns key, and then each key that it vouches for through successions,
// which are oldest first and may come from anyone.
func Lineage(key ed25519.PublicKey, successions []Succession) []ed25519.PublicKey {
	keys := []ed25519.PublicKey{key}
	for _, s := range successions {
		if len(key) == ed25519.PublicKeySize && len(s.Next) == ed25519.PublicKeySize && key.Equal(s.Key) && ed25519.Verify(key, s.text(), s.Signature) {
			key = s.Next
			keys = append(keys, key)
		}
	}
	return keys
}
