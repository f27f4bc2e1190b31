package task

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// The memos beside MemoState. A history keeps every value that a memo ever had,
// so what is large and seldom changes stands apart from the rest of the state.
const (
	memoLeases  = "leases"
	memoOutputs = "outputs"
	// memoAsk is followed by an approval's ID.
	memoAsk = "approval "
)

// Memo returns the state as the workflow's memos, by name.
func (s State) Memo() (map[string]json.RawMessage, error) {
	memo := map[string]json.RawMessage{}
	var errs []error
	for _, ask := range s.Approvals {
		errs = append(errs, putMemo(memo, memoAsk+ask.ID, ask))
	}
	if len(s.Leases) > 0 {
		errs = append(errs, putMemo(memo, memoLeases, s.Leases))
	}
	if len(s.Outputs) > 0 {
		errs = append(errs, putMemo(memo, memoOutputs, s.Outputs))
	}
	s.Approvals, s.Leases, s.Outputs = nil, nil, nil
	return memo, errors.Join(append(errs, putMemo(memo, MemoState, s))...)
}

func putMemo[T any](memo map[string]json.RawMessage, name string, value T) (err error) {
	memo[name], err = json.Marshal(value)
	return err
}

// StateOf is the reverse of Memo. It also reads a state that is whole in MemoState.
func StateOf(memo map[string]json.RawMessage) (s State, err error) {
	err = json.Unmarshal(memo[MemoState], &s)
	for name, value := range memo {
		switch {
		case len(value) == 0:
		case name == memoLeases:
			err = errors.Join(err, json.Unmarshal(value, &s.Leases))
		case name == memoOutputs:
			err = errors.Join(err, json.Unmarshal(value, &s.Outputs))
		case strings.HasPrefix(name, memoAsk):
			var ask Ask
			err = errors.Join(err, json.Unmarshal(value, &ask))
			s.Approvals = append(s.Approvals, ask)
		}
	}
	// The IDs differ only in their numbers.
	slices.SortFunc(s.Approvals, func(a, b Ask) int { return cmp.Or(len(a.ID)-len(b.ID), strings.Compare(a.ID, b.ID)) })
	return s, err
}
