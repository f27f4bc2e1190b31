package task

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Money is an amount in millionths of a US dollar. In JSON it is dollars.
type Money int64

// Dollar is one US dollar.
const Dollar Money = 1_000_000

// Dollars returns the nearest Money.
func Dollars(amount float64) Money { return Money(math.Round(amount * float64(Dollar))) }

// String gives cents, and more digits for less than ten of them: $5.00, $0.0042.
func (m Money) String() string {
	if m > 0 && m < Dollar/10 {
		text := fmt.Sprintf("$0.%06d", int64(m))
		return text[:5] + strings.TrimRight(text[5:], "0")
	}
	return fmt.Sprintf("$%.2f", float64(m)/float64(Dollar))
}

// MarshalJSON writes dollars.
func (m Money) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(m)/float64(Dollar), 'f', -1, 64), nil
}

// UnmarshalJSON reads dollars.
func (m *Money) UnmarshalJSON(data []byte) error {
	var amount float64
	err := json.Unmarshal(data, &amount)
	*m = Dollars(amount)
	return err
}

// Spend is an amount of model use, or a limit on it.
type Spend struct {
	Cost   Money `json:"cost,omitempty"`
	Tokens int64 `json:"tokens,omitempty"`
}

// Plus returns the sum.
func (s Spend) Plus(o Spend) Spend { return Spend{s.Cost + o.Cost, s.Tokens + o.Tokens} }

// Minus returns the difference.
func (s Spend) Minus(o Spend) Spend { return Spend{s.Cost - o.Cost, s.Tokens - o.Tokens} }

// Raise is a higher limit on model use, for one task.
type Raise struct {
	// Budget is "task", "ceiling", or "day" and a date.
	Budget string `json:"budget"`
	To     Spend  `json:"to"`
}

// Usage is what model calls have used. No token is in two of its counts.
type Usage struct {
	Calls      int   `json:"calls"`
	ToolCalls  int   `json:"tool_calls"`
	Input      int64 `json:"input_tokens"`
	CacheRead  int64 `json:"cache_read_tokens"`
	CacheWrite int64 `json:"cache_write_tokens"`
	Output     int64 `json:"output_tokens"`
	Cost       Money `json:"cost"`
	// Estimated counts the calls that were charged on the safe side, as their use
	// or their model's price is not known.
	Estimated int `json:"estimated,omitempty"`
}

// Spend returns what counts against a budget.
func (u Usage) Spend() Spend { return Spend{u.Cost, u.Input + u.CacheRead + u.CacheWrite + u.Output} }

// Plus returns the sum.
func (u Usage) Plus(o Usage) Usage {
	return Usage{
		Calls: u.Calls + o.Calls, ToolCalls: u.ToolCalls + o.ToolCalls, Input: u.Input + o.Input,
		CacheRead: u.CacheRead + o.CacheRead, CacheWrite: u.CacheWrite + o.CacheWrite, Output: u.Output + o.Output,
		Cost: u.Cost + o.Cost, Estimated: u.Estimated + o.Estimated,
	}
}

// String is one line, such as "$0.42 for 3 model calls and 2 tool calls; tokens: 1,200 in, 80 out".
func (u Usage) String() string {
	text := fmt.Sprintf("%s for %s and %s; tokens: %s in", u.Cost, counted(u.Calls, "model call"), counted(u.ToolCalls, "tool call"), Thousands(u.Input+u.CacheRead+u.CacheWrite))
	if u.CacheRead > 0 {
		text += fmt.Sprintf(" (%s cached)", Thousands(u.CacheRead))
	}
	text += fmt.Sprintf(", %s out", Thousands(u.Output))
	if u.Estimated > 0 {
		text += fmt.Sprintf("; %s estimated", counted(u.Estimated, "call"))
	}
	return text
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Thousands(int64(n)) + " " + noun
}

// Thousands writes a count with commas.
func Thousands(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", Thousands(n/1000), n%1000)
}

// StepUsage is what one step has used, over all the times that it ran.
type StepUsage struct {
	Step string `json:"step"`
	Usage
}

// Used is what a task has used, in all and by step.
type Used struct {
	Usage
	Steps []StepUsage `json:"steps"`
}

// Headline says in one line what approving does: the Action, unless that only
// happens to be the call that needs a higher budget.
func (a Ask) Headline() string {
	var raises []string
	for _, raise := range a.Raises {
		if raise.To.Cost > 0 {
			raises = append(raises, fmt.Sprintf("%s (%s)", raise.To.Cost, raise.Budget))
		}
		if raise.To.Tokens > 0 {
			raises = append(raises, fmt.Sprintf("%s tokens (%s)", Thousands(raise.To.Tokens), raise.Budget))
		}
	}
	if a.Watch != "" && a.Kind == AskRequest {
		return "sending an unusual amount of data, with " + a.Action
	}
	if len(raises) == 0 {
		return a.Action
	}
	return "raising the budget for models to " + strings.Join(raises, " and ")
}
