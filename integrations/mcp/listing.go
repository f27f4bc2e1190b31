package mcp

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	maxListing = 1 << 20
	maxTools   = 500
)

// Listing is all that an agent is told of a server. What it has no field for is
// dropped, and so needs no pin. Its JSON is what a digest covers, so a new field
// must be left out when empty.
type Listing struct {
	Instructions string `json:"instructions,omitempty"`
	// Tools are in order of their names.
	Tools []Tool `json:"tools"`
}

// Tool describes a tool, as MCP does.
type Tool struct {
	Name        string          `json:"name"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	Input       json.RawMessage `json:"inputSchema,omitempty"`
	Output      json.RawMessage `json:"outputSchema,omitempty"`
	Annotations json.RawMessage `json:"annotations,omitempty"`
}

// toolName matches the names that a rule and a URL can spell. Other tools are left out.
var toolName = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// newListing gives one form to what a server may say in any order.
func newListing(instructions string, tools []Tool, mask func(string) string) (l Listing, err error) {
	l = Listing{Instructions: instructions, Tools: []Tool{}}
	for _, t := range tools {
		for _, part := range []*json.RawMessage{&t.Input, &t.Output, &t.Annotations} {
			if *part, err = canonical(*part); err != nil {
				return l, err
			}
		}
		l.Tools = append(l.Tools, t)
	}
	text := mask(string(l.JSON()))
	if len(text) > maxListing {
		return l, errListingSize
	}
	if l, err = ParseListing([]byte(text)); err != nil {
		return l, err
	}
	l.Tools = slices.DeleteFunc(l.Tools, func(t Tool) bool { return !toolName.MatchString(t.Name) })
	slices.SortFunc(l.Tools, func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(l.Tools); i++ {
		if l.Tools[i].Name == l.Tools[i-1].Name {
			return l, fmt.Errorf("it lists the tool %s twice", l.Tools[i].Name)
		}
	}
	return l, nil
}

var errListingSize = task.Permanent(fmt.Errorf("it lists more than %d tools, or more than %d MiB; have it offer fewer", maxTools, maxListing>>20))

// canonical sorts keys, and drops spaces and needless escapes. Null gives nothing.
func canonical(text json.RawMessage) (json.RawMessage, error) {
	if len(text) == 0 || string(text) == "null" {
		return nil, nil
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	return encode(value), err
}

// encode is for values that were decoded from JSON, or are made of text.
func encode[T any](value T) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // those always can be
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

// ParseListing reads what JSON wrote.
func ParseListing(text []byte) (l Listing, err error) {
	err = json.Unmarshal(text, &l)
	return l, err
}

// JSON returns the listing as it is stored.
func (l Listing) JSON() []byte { return encode(l) }

// Digest is the listing's pin.
func (l Listing) Digest() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(l.JSON())) }

func (l Listing) find(name string) (Tool, bool) {
	i := slices.IndexFunc(l.Tools, func(t Tool) bool { return t.Name == name })
	if i < 0 {
		return Tool{}, false
	}
	return l.Tools[i], true
}

// Changes says how l differs from an earlier listing, in a line and in full. Each line
// of a server's text starts with + or -, so that none can pass for a heading.
func (l Listing) Changes(earlier Listing) (summary, text string) {
	var b strings.Builder
	var parts []string
	if writeChange(&b, "instructions", earlier.Instructions, l.Instructions); b.Len() > 0 {
		parts = append(parts, "its instructions")
	}
	names := map[string][]string{}
	for _, t := range l.Tools {
		old, known := earlier.find(t.Name)
		if verb := map[bool]string{false: "added", true: "changed"}[known]; !bytes.Equal(encode(old), encode(t)) {
			names[verb] = append(names[verb], t.Name)
			writeTool(&b, verb, old, t)
		}
	}
	for _, old := range earlier.Tools {
		if _, kept := l.find(old.Name); !kept {
			names["removed"] = append(names["removed"], old.Name)
			writeTool(&b, "removed", old, Tool{})
		}
	}
	for _, verb := range []string{"changed", "added", "removed"} {
		const most = 8
		if list := names[verb]; len(list) > most {
			parts = append(parts, fmt.Sprintf("%s %s and %d more", verb, strings.Join(list[:most], ", "), len(list)-most))
		} else if len(list) > 0 {
			parts = append(parts, verb+" "+strings.Join(list, ", "))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "no tools"), b.String()
}

func writeTool(b *strings.Builder, verb string, old, now Tool) {
	fmt.Fprintf(b, "tool %s, %s\n", cmp.Or(now.Name, old.Name), verb)
	writeChange(b, "  title", old.Title, now.Title)
	writeChange(b, "  description", old.Description, now.Description)
	writeChange(b, "  input", string(old.Input), string(now.Input))
	writeChange(b, "  output", string(old.Output), string(now.Output))
	writeChange(b, "  annotations", string(old.Annotations), string(now.Annotations))
}

func writeChange(b *strings.Builder, label, old, now string) {
	if old == now {
		return
	}
	b.WriteString(label + "\n")
	for i, text := range []string{old, now} {
		for line := range strings.Lines(text) {
			fmt.Fprintf(b, "%c   %s\n", "-+"[i], inert.Line(strings.TrimSuffix(line, "\n")))
		}
	}
}
