package arguments_test

import (
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/arguments"
)

func TestKeysThatToolsReadDifferentlyAreRefused(t *testing.T) {
	const schema = `{"properties": {"id": {}, "list": {"items": {"properties": {"kind": {}}}}}}`
	for text, want := range map[string]string{
		`{"id": 1, "list": [{"kind": 1}, {"kind": 2}], "more": null}`: "",
		`{"id": 1, "id": null}`:        "keep one",
		`{"more": 1, "MORE": null}`:    "keep one",
		`{"ıd": 1}`:                    `write it as "id"`,
		`{"İd": 1}`:                    `write it as "id"`,
		`{"list": [{"\u212aind": 1}]}`: `write it as "kind"`,
		`{} {}`:                        "one JSON object",
	} {
		if err := arguments.Check([]byte(text), []byte(schema)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
