package task

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestAStateIsTheSameFromItsMemosOrWhole(t *testing.T) {
	const id = "abcdefghij"
	state := State{ID: id, Status: Waiting, Leases: []Lease{{ID: "lease"}}, Outputs: map[string]string{"a": "b"}}
	for _, n := range []int{2, 9, 10, 100} {
		state.Approvals = append(state.Approvals, Ask{ID: AskID(id, n), Action: "POST https://api.test/"})
	}
	parts, err := state.Memo()
	if err != nil || strings.Contains(string(parts[MemoState]), "api.test") {
		t.Fatalf("the part that is written at each change is %s, %v", parts[MemoState], err)
	}
	whole, err := json.Marshal(state)
	if err != nil {
		t.Fatal(err)
	}
	for _, memo := range []map[string]json.RawMessage{parts, {MemoState: whole}} {
		if got, err := StateOf(memo); err != nil || !reflect.DeepEqual(got, state) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestARepositoryHasOneName(t *testing.T) {
	for location, want := range map[string]string{
		"https://github.com/Acme/Web.git": "acme/web", "ssh://git@git.test:22/acme/web/": "acme/web", "acme/web": "acme/web", "/src/Web": "/src/Web",
	} {
		if got := RepoName(location); got != want {
			t.Errorf("%s gives %s, want %s", location, got, want)
		}
	}
}
