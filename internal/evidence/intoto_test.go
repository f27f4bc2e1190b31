package evidence

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"os"
	"testing"

	intoto "github.com/in-toto/attestation/go/v1"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"google.golang.org/protobuf/encoding/protojson"
)

type theirVerifier struct{ key ed25519.PublicKey }

func (v theirVerifier) KeyID() (string, error)   { return dsse.SHA256KeyID(v.key) }
func (v theirVerifier) Public() crypto.PublicKey { return v.key }

func (v theirVerifier) Verify(_ context.Context, data, sig []byte) error {
	if !ed25519.Verify(v.key, data, sig) {
		return errors.New("a wrong signature")
	}
	return nil
}

func TestP9TheReferenceLibrariesAcceptABundle(t *testing.T) {
	s := newSite(t)
	r := s.eventful().sign()
	open := func(lines []byte, of site) ([]byte, error) {
		var e dsse.Envelope
		must(0, json.NewDecoder(bytes.NewReader(lines)).Decode(&e))
		key := must(ParseKeys([]byte(KeysOf(of.home)[0].PEM)))[0]
		_, err := must(dsse.NewEnvelopeVerifier(theirVerifier{key})).Verify(t.Context(), &e)
		return must(e.DecodeB64Payload()), err
	}
	must(open(must(s.ledger().Head(t.Context())), s))
	if _, err := open(r.bundle(), newSite(t)); err == nil {
		t.Error("another installation's key was accepted")
	}
	var st intoto.Statement
	must(0, protojson.Unmarshal(must(open(r.bundle(), s)), &st))
	must(0, st.Validate())
	subjects := st.GetSubject()
	if len(subjects) != 4 || subjects[0].GetDigest()["gitCommit"] != publishedCommit ||
		subjects[3].GetDigest()["sha256"] != digestOf(must(os.ReadFile(r.segment()))) {
		t.Errorf("the subjects are %v", subjects)
	}
}
