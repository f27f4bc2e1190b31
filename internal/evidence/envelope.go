package evidence

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice-run/sluice/internal/task"
)

// envelope is a DSSE envelope: https://github.com/secure-systems-lab/dsse.
type envelope struct {
	PayloadType string      `json:"payloadType"`
	Payload     []byte      `json:"payload"`
	Signatures  []signature `json:"signatures"`
}

type signature struct {
	KeyID string `json:"keyid"`
	Sig   []byte `json:"sig"`
}

var (
	errNoEnvelope = errors.New("it is not an envelope as Sluice writes them")
	errUnsigned   = errors.New("it was changed, or signed by a key that is not trusted")
)

// newerError is a format that a later Sluice wrote, which says nothing against the content.
type newerError int

func (e newerError) Error() string {
	return fmt.Sprintf("the evidence has format %d and this Sluice reads %d; upgrade Sluice", int(e), Format)
}

// signed returns the bytes that a signature covers.
func (e envelope) signed() []byte {
	return append(fmt.Appendf(nil, "DSSEv1 %d %s %d ", len(e.PayloadType), e.PayloadType, len(e.Payload)), e.Payload...)
}

// digest names an envelope by what it says.
func (e envelope) digest() string { return digestOf(e.Payload) }

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// sign returns the envelope of value, and that as one line.
func sign[T any](key ed25519.PrivateKey, payloadType string, value T) (e envelope, line []byte, err error) {
	e.PayloadType = payloadType
	if e.Payload, err = json.Marshal(value); err != nil {
		return e, nil, err
	}
	e.Signatures = []signature{{KeyID: keyID(ed25519.PublicKey(key[ed25519.SeedSize:])), Sig: ed25519.Sign(key, e.signed())}}
	line, err = json.Marshal(e)
	return e, append(line, '\n'), err
}

// parseEnvelope takes only the spelling that sign gives, so that no byte can change unseen.
func parseEnvelope(line []byte, payloadType string) (e envelope, err error) {
	if json.Unmarshal(line, &e) != nil || e.PayloadType != payloadType || len(e.Signatures) != 1 {
		return e, errNoEnvelope
	}
	if again, err := json.Marshal(e); err != nil || !bytes.Equal(again, bytes.TrimSuffix(line, []byte("\n"))) {
		return e, errNoEnvelope
	}
	return e, nil
}

// check returns an error unless a trusted key signed the envelope, or one that the
// newest of those vouches for. An earlier one has had its successor, and a leak of
// it must not give it another.
func (e envelope) check(trusted []ed25519.PublicKey, successions []task.Succession) error {
	signs := func(key ed25519.PublicKey) bool {
		return keyID(key) == e.Signatures[0].KeyID && ed25519.Verify(key, e.signed(), e.Signatures[0].Sig)
	}
	if slices.ContainsFunc(trusted, signs) || len(trusted) > 0 && slices.ContainsFunc(task.Lineage(trusted[len(trusted)-1], successions), signs) {
		return nil
	}
	return errUnsigned
}
