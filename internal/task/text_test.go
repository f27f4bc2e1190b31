package task_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/task"
)

func TestCodeIsOneInertSpanWithinItsSize(t *testing.T) {
	if got := task.Code("curl --fail `id`\n  >[a](b)", 100); got != "`curl --fail 'id' >[a](b)`" {
		t.Error(got)
	}
	for _, text := range []string{"<", "é", "🙂", "`\n\u2028\x1b", "\xff"} {
		span := task.Code(strings.Repeat(text, 500), 100)
		if encoded, err := json.Marshal(span); err != nil || len(encoded) > 100+len("\"``…\"") || strings.Count(span, "`") != 2 {
			t.Errorf("%q gives %d bytes: %s", text, len(encoded), span)
		}
	}
}
