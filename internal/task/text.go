package task

import (
	"encoding/json"
	"strings"
	"unicode"
)

// Code returns text as a one-line Markdown code span, in which nothing has any
// effect. Temporal measures a summary as JSON, so the text is cut to most bytes
// of that.
func Code(text string, most int) string {
	var span strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if r == '`' || !unicode.IsPrint(r) {
			r = '\''
		}
		quoted, _ := json.Marshal(string(r)) // a string always can be
		if most -= len(quoted) - len(`""`); most < 0 {
			span.WriteRune('…')
			break
		}
		span.WriteRune(r)
	}
	return "`" + span.String() + "`"
}
