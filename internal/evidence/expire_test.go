package evidence

import (
	"os"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/store"
)

func TestP9AReplacedKeyExpiresNothing(t *testing.T) {
	ctx, s := t.Context(), newSite(t)
	target, leaked := s.finished(), s.home.SigningKey()
	must(0, s.home.Rotate(store.Rotation{Signing: true}))
	must(0, NoteKey(ctx, s.home))
	if report := s.check(nil); !report.OK || report.Entries != 2 {
		t.Fatalf("after a rotation: %+v", report)
	}
	// The first only makes the entry before the forged one a replaced key's too.
	_, successions := s.home.Signer()
	for i, expires := range [][]int64{nil, {target.entry().Number}} {
		number := int64(3 + i)
		forged := Entry{Format: Format, Number: number, Prev: must(s.ledger().entry(ctx, number-1)).digest, Expires: expires, Successions: successions}
		_, line, err := sign(leaked, entryPayload, forged)
		must(0, err)
		must(0, os.WriteFile(s.home.Path(entryKey(number)), line, 0o600))
	}
	s.finished()
	must(Expire(ctx, s.home, time.Now().Add(-time.Hour)))
	must(s.verify(target.bundle()))
	if report := s.check(nil); report.OK || report.Expired != 0 || report.Faults[0].Entry != 4 {
		t.Errorf("got %+v", report)
	}
}
