package yamlfile

import "strings"

// nearest returns the key that is the fewest edits away from word, and whether
// it is near enough to be what was meant.
func nearest(word string, keys []string) (key string, similar bool) {
	word = strings.ToLower(word[:min(len(word), 40)])
	least := -1
	for _, candidate := range keys {
		edits := distance(word, candidate)
		if min(len(word), len(candidate)) >= 3 && (strings.Contains(word, candidate) || strings.HasPrefix(candidate, word)) {
			edits = min(edits, 1)
		}
		if least < 0 || edits < least {
			key, least = candidate, edits
		}
	}
	return key, least <= max(1, len(key)/3)
}

// distance counts insertions, deletions, replacements and swaps of neighbours.
func distance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			if i == 0 || j == 0 {
				rows[i][j] = i + j
				continue
			}
			replace := rows[i-1][j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			rows[i][j] = min(replace, rows[i-1][j]+1, rows[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				rows[i][j] = min(rows[i][j], rows[i-2][j-2]+1)
			}
		}
	}
	return rows[len(a)][len(b)]
}
