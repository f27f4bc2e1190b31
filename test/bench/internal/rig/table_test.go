package rig

import "testing"

func TestARowIsARatioOfMedians(t *testing.T) {
	row := Row{Work: "a", Beside: "b", Unit: "ms", Ours: Samples{900, 10, 30, 20}, Theirs: Samples{10}, AtMost: 2}
	if got, want := row.String(), "| a | 25 ms (10–900) | b | 10 ms | 2.5× | at most 2× | **no** |"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	row.AtMost, row.AtLeast = 0, 2
	if got, want := row.String(), "| a | 25 ms (10–900) | b | 10 ms | 2.5× | at least 2× | yes |"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
