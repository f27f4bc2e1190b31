package access

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
)

func TestOnlyALiveTokenIsGood(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	b := bucket.Folder(dir)
	issue := func(life time.Duration) (Token, string) {
		token, secret, err := Issue(ctx, b, "ada", false, life)
		if err != nil {
			t.Fatal(err)
		}
		return token, secret
	}
	good, secret := issue(time.Hour)
	_, old := issue(-time.Second)
	revoked, gone := issue(time.Hour)
	if _, err := Revoke(ctx, b, revoked.ID); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]error{
		secret: nil, old: ErrExpired, gone: ErrUnknown, "": ErrUnknown, secret + "x": ErrUnknown,
		prefix + good.ID + "_": ErrUnknown, prefix + "../identity_x": ErrUnknown, strings.TrimPrefix(secret, prefix): ErrUnknown,
	} {
		if got, err := Check(ctx, b, text); !errors.Is(err, want) || (got == good) != (want == nil) {
			t.Errorf("%q gives %+v, %v; want %v", text, got, err, want)
		}
	}
	if all, err := List(ctx, b); err != nil || len(all) != 2 {
		t.Errorf("the list is %v, %v", all, err)
	}
	if kept, err := os.ReadFile(filepath.Join(dir, key(good.ID))); err != nil || strings.Contains(string(kept), secret[len(secret)-20:]) {
		t.Errorf("the secret is kept, or nothing is: %v", err)
	}
}
