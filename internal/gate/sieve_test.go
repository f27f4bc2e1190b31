package gate

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestP3SieveNeverPassesASecret(t *testing.T) {
	for _, length := range []int{minMasked, minMasked + 1, 40, 200} {
		m := mask{}.with([]string{strings.Repeat("a/Z+9 kq-", 30)[:length]})
		s := sieve{mask: m}
		if !s.passes(make([]byte, sieveAfter)) {
			t.Fatal("a clean text did not pass")
		}
		for _, form := range m {
			for before := range 2 * maxStride {
				if s.passes(append(make([]byte, before), form...)) {
					t.Fatalf("%q passed after %d bytes", form, before)
				}
			}
		}
	}
}

func TestP3LongReplyIsMaskedAsAShortOneIs(t *testing.T) {
	secrets := []string{"0123456789-and-more", "more-and-more-still", "abababababab"}
	m, random := mask{}.with(secrets), rand.New(rand.NewPCG(1, 2))
	parts := append([]string{"-and-more-still", "ab", "0123", "more-and", strings.Repeat(".", 100)}, secrets...)
	var text strings.Builder
	for text.Len() < 4*sieveAfter {
		text.WriteString(parts[random.IntN(len(parts))])
	}
	var reads []io.Reader
	for rest := text.String(); rest != ""; {
		n := min(len(rest), 1+random.IntN(60))
		reads, rest = append(reads, strings.NewReader(rest[:n])), rest[n:]
	}
	var got bytes.Buffer
	if err := m.copy(t.Context(), &got, io.MultiReader(reads...)); err != nil || got.String() != m.text(text.String()) {
		t.Errorf("the reply differs: %v", err)
	}
}
