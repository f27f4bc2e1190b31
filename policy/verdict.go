package policy

import "fmt"

// Effect is what happens to an action. A smaller value is stricter.
type Effect int

// The effects. The zero value denies.
const (
	Deny Effect = iota
	Ask
	Allow
)

// String returns "deny", "ask" or "allow". An unknown value is "deny".
func (e Effect) String() string {
	switch e {
	case Allow:
		return "allow"
	case Ask:
		return "ask"
	default:
		return "deny"
	}
}

// MarshalText returns the same text as String.
func (e Effect) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads what MarshalText wrote. After an error, e is Deny.
func (e *Effect) UnmarshalText(text []byte) error {
	for _, known := range []Effect{Deny, Ask, Allow} {
		if string(text) == known.String() {
			*e = known
			return nil
		}
	}
	*e = Deny
	return fmt.Errorf("%.40q is not an effect; use deny, ask or allow", text)
}

// Verdict is a policy's answer. The zero value denies.
type Verdict struct {
	Effect Effect `json:"verdict"`
	// Layer and Rule name what decided. Rule is a Rule's String or, for
	// example, "otherwise: ask". Both are empty when no layer had a say.
	Layer string `json:"layer"`
	Rule  string `json:"rule"`
	// Reason is one sentence that may be shown to whoever tried the action.
	Reason string `json:"reason"`
	// AskedBy lists every layer that asked, when Effect is Ask.
	AskedBy []string `json:"asked_by,omitempty"`
}
