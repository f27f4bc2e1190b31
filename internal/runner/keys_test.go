package runner_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-run/sluice/internal/store"
)

func TestP5AReplacedKeyOnlyRepeatsADecision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, onRecord := range []bool{false, true} {
			f := newFixture(t, "approve: [start]\nsteps: [run: 'true']")
			ask, former := f.plan().Asks[0], f.home.SigningKey()
			if onRecord {
				must(t, f.resolve(ask, former, nil))
			}
			must(t, f.home.Rotate(store.Rotation{Signing: true}))
			time.Sleep(time.Hour)
			if f.restart(); onRecord {
				must(t, f.resolve(ask, former, nil))
			} else {
				refused(t, f.resolve(ask, former, nil), "not signed")
				must(t, f.resolve(ask, f.home.SigningKey(), nil))
			}
			f.place()
		}
	})
}
