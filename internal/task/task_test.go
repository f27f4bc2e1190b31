package task

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"
)

func keys(seed byte) (ed25519.PrivateKey, ed25519.PublicKey) {
	key := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
	return key, ed25519.PublicKey(key[ed25519.SeedSize:])
}

func TestP5OnlyWhatThisInstallationSignedIsAccepted(t *testing.T) {
	key, public := keys(1)
	_, other := keys(2)
	want := Decision{Format: Format, Ask: "a", Reason: "<no> & \u2028"}
	signed, _ := Sign(key, want)
	var stored Signed[Decision]
	text, err := json.Marshal(signed)
	if err := errors.Join(err, json.Unmarshal(text, &stored)); err != nil {
		t.Fatal(err)
	}
	if got, err := stored.Verify(public); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("after storing: %+v, %v", got, err)
	}
	start, _ := Sign(key, Start{Format: Format})
	for name, tc := range map[string]struct {
		signed Signed[Decision]
		key    ed25519.PublicKey
	}{
		"another key":  {signed, other},
		"no key":       {signed, nil},
		"no signature": {Signed[Decision]{Body: signed.Body}, public},
		"a start":      {Signed[Decision](start), public},
		"changed":      {Signed[Decision]{Body: bytes.Replace(signed.Body, []byte("false"), []byte("true"), 1), Signature: signed.Signature}, public},
	} {
		if got, err := tc.signed.Verify(tc.key); !errors.Is(err, ErrSignature) || !reflect.DeepEqual(got, Decision{}) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
	newer, _ := Sign(key, Decision{Format: Format + 1, Approve: true})
	if got, err := newer.Verify(public); err == nil || got.Approve {
		t.Error("a newer format was accepted")
	}
}

func TestP5DecisionAnswersOneAskInTime(t *testing.T) {
	ask := Ask{ID: "a", Digest: "d", Expires: time.Unix(100, 0)}
	for d, want := range map[*Decision]bool{
		{Ask: "a", Digest: "d", At: time.Unix(99, 0)}: true,
		{Ask: "b", Digest: "d", At: time.Unix(99, 0)}: false,
		{Ask: "a", Digest: "e", At: time.Unix(99, 0)}: false,
		{Ask: "a", Digest: "d", At: ask.Expires}:      false,
	} {
		if err := d.Answers(ask); (err == nil) != want {
			t.Errorf("%+v: %v", d, err)
		}
	}
}

func TestAskIDHasOneSpelling(t *testing.T) {
	id := NewID()
	if got, ok := TaskOfAsk(AskID(id, 12)); !ok || got != id {
		t.Errorf("got %q", got)
	}
	for _, bad := range []string{id, id + "-0", id + "-01", id + "-+1", id + "\n-1", "../../abcd-1"} {
		if _, ok := TaskOfAsk(bad); ok {
			t.Errorf("%q was accepted", bad)
		}
	}
}
