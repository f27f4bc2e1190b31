package store

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/sluice-run/sluice/internal/task"
)

var everything = Rotation{Signing: true, Sealing: true, Token: true}

func TestP9AFolderOfFormat1KeepsWorkingThroughRotations(t *testing.T) {
	dir, seed, sealing := t.TempDir(), bytes.Repeat([]byte{7}, ed25519.SeedSize), must(age.GenerateX25519Identity())
	encoded := base64.StdEncoding.EncodeToString(seed)
	must(0, os.WriteFile(dir+"/identity.json",
		fmt.Appendf(nil, `{"format":1,"host":"abcdefghij","token":"FIRST","signing_seed":%q,"sealing_key":%q}`, encoded, sealing), 0o600))
	server := must(Open(dir))
	first := server.PublicKey()
	start := must(task.Sign(ed25519.NewKeyFromSeed(seed), task.Start{ID: "earlier"}))
	must(0, server.Seal("before", []byte("a secret")))
	mac := hmac.New(sha256.New, seed)
	mac.Write([]byte("an event"))

	for rotations := range 3 {
		if got, err := start.Verify(server.PublicKeys()...); err != nil || got.ID != "earlier" {
			t.Errorf("after %d rotations, the start: %v", rotations, err)
		}
		if secret, err := server.Unseal("before"); string(secret) != "a secret" {
			t.Errorf("after %d rotations, the secret: %v", rotations, err)
		}
		if !bytes.Equal(server.KeyedHash("an event"), mac.Sum(nil)) || server.Host() != "abcdefghij" {
			t.Errorf("after %d rotations, the keyed hash or the host has changed", rotations)
		}
		_, successions := server.Signer()
		if keys := task.Lineage(first, successions); len(keys) != rotations+1 || !keys[rotations].Equal(server.PublicKey()) {
			t.Errorf("after %d rotations, the first key vouches for %d", rotations, len(keys))
		}
		// As another process would.
		must(0, must(Open(dir)).Rotate(everything))
	}

	if file := string(must(os.ReadFile(dir + "/identity.json"))); strings.Contains(file, encoded) || strings.Contains(file, "FIRST") ||
		!strings.HasPrefix(file, fmt.Sprintf(`{"format":%d,`, Format)) || server.Token() == "FIRST" {
		t.Errorf("the first signing key or token is still there, or an earlier Sluice would open the folder")
	}
	must(0, server.Seal("after", []byte("a secret")))
	if _, err := age.Decrypt(bytes.NewReader(must(os.ReadFile(dir+"/sealed/after.age"))), sealing); err == nil {
		t.Error("the first sealing key opens what was sealed after it was replaced")
	}
}

func TestP5AFormerKeySoonDecidesNothing(t *testing.T) {
	home := must(Open(t.TempDir()))
	decision := must(task.Sign(home.SigningKey(), task.Decision{Approve: true}))
	must(0, home.Rotate(Rotation{Signing: true}))
	if _, err := decision.Verify(home.DecidingKeys(time.Now())...); err != nil {
		t.Errorf("a decision that was on its way: %v", err)
	}
	if _, err := decision.Verify(home.DecidingKeys(time.Now().Add(handover))...); err == nil {
		t.Error("the former key still decides")
	}
}

func TestP9OnlyAKeysOwnWordMakesASuccessor(t *testing.T) {
	home, stranger := must(Open(t.TempDir())), must(Open(t.TempDir()))
	forged := task.Succeed(stranger.SigningKey(), stranger.PublicKey(), time.Now())
	forged.Key = home.PublicKey()
	redirected := task.Succeed(home.SigningKey(), home.PublicKey(), time.Now())
	redirected.Next = stranger.PublicKey()
	if keys := task.Lineage(home.PublicKey(), []task.Succession{forged, redirected, {}}); len(keys) != 1 {
		t.Errorf("%d keys are vouched for", len(keys))
	}
}

func TestRacingRotationsLoseNoKey(t *testing.T) {
	dir := t.TempDir()
	home := must(Open(dir))
	var all sync.WaitGroup
	for range 6 {
		all.Go(func() { must(0, must(Open(dir)).Rotate(everything)) })
	}
	all.Wait()
	if len(home.PublicKeys()) != 7 || len(home.Identities()) != 7 {
		t.Errorf("%d signing and %d sealing keys", len(home.PublicKeys()), len(home.Identities()))
	}
	token := home.Token()
	must(0, os.WriteFile(dir+"/identity.json", []byte("{"), 0o600))
	if home.Token() != token || home.Rotate(everything) == nil {
		t.Error("a damaged file changed the keys of a running process, or was overwritten")
	}
}
