package glob

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestTextAgreesWithARegularExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 9))
	word := func(letters string) string {
		text := make([]byte, random.IntN(8))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	for range 20_000 {
		pattern, text := word("ab"+Star), word("aabb"+Star)
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, Star, ".*") + "$").MatchString(text)
		if Text(pattern, text) != want {
			t.Fatalf("%q on %q: want %t", pattern, text, want)
		}
	}
}

// To try each place in turn would take about 10^12 steps.
func TestTextTakesOnePass(t *testing.T) {
	piece, text := strings.Repeat("a", 1<<18)+"b", strings.Repeat("a", 1<<22)
	for _, pattern := range []string{Star + piece, Star + piece + Star} {
		if Text(pattern, text) || !Text(pattern, text+"b") {
			t.Error("a long pattern is matched wrongly")
		}
	}
}
