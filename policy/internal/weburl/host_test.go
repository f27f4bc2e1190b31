package weburl

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestAnOrdinaryNameIsOneThatTheFullCheckLeavesAlone(t *testing.T) {
	parts := []string{"a", "com", "0", "0x", "7f", "-", "--", "xn--", "xn--bcher-kva", ".", ".", "_", "A", "ü", ":", strings.Repeat("b", 61), strings.Repeat("c.", 120)}
	random, found := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		name := ""
		for range random.IntN(6) {
			name += parts[random.IntN(len(parts))]
		}
		if !ordinary(name) {
			continue
		}
		found++
		if canonical, err := anyHost(name); err != nil || canonical != name {
			t.Fatalf("%q is %q, %v", name, canonical, err)
		}
	}
	if found < 500 {
		t.Errorf("only %d names were ordinary", found)
	}
}
