package evidence

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sluice-run/sluice/internal/store"
)

// Key is a public key of the installation.
type Key struct {
	ID  string `json:"id"`
	PEM string `json:"pem"`
	// Replaced is zero for the one in use.
	Replaced time.Time `json:"replaced,omitzero"`
}

const pemType = "PUBLIC KEY"

// KeysOf lists every signing key that an installation has had, oldest first.
func KeysOf(home *store.Home) (keys []Key) {
	add := func(key ed25519.PublicKey, replaced time.Time) {
		der, _ := x509.MarshalPKIXPublicKey(key) // it takes any Ed25519 key
		keys = append(keys, Key{ID: keyID(key), PEM: string(pem.EncodeToMemory(&pem.Block{Type: pemType, Bytes: der})), Replaced: replaced})
	}
	current, successions := home.Signer()
	for _, s := range successions {
		add(s.Key, s.At)
	}
	add(ed25519.PublicKey(current[ed25519.SeedSize:]), time.Time{})
	return keys
}

// ParseKeys reads keys in PEM, which are oldest first.
func ParseKeys(text []byte) (keys []ed25519.PublicKey, err error) {
	wrong := errors.New("it is not a file of Ed25519 public keys; `sluice keys public` prints one")
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
		key, ok := parsed.(ed25519.PublicKey)
		if err != nil || !ok || block.Type != pemType {
			return nil, wrong
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, wrong
	}
	return keys, nil
}

// keyID is the key's SSH fingerprint, which DSSE libraries take by default.
func keyID(key ed25519.PublicKey) string {
	public, err := ssh.NewPublicKey(key)
	if err != nil {
		return ""
	}
	return ssh.FingerprintSHA256(public)
}
