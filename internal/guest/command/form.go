package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

// form is a tool's arguments as a command line: a plain word for each that is
// required, and a flag for any.
type form struct {
	tool       wire.Tool
	Required   []string            `json:"required"`
	Properties map[string]property `json:"properties"`
}

type property struct {
	Type        string    `json:"type"`
	Description string    `json:"description"`
	Items       *property `json:"items"`
}

func formOf(tool wire.Tool) form {
	f := form{tool: tool}
	_ = json.Unmarshal(tool.Schema, &f) // what is not understood takes JSON
	return f
}

func (f form) optional() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Properties)), func(name string) bool { return slices.Contains(f.Required, name) })
}

func (f form) usage() string {
	words := []string{"sluice", commandName(f.tool)}
	for _, name := range f.Required {
		words = append(words, strings.ToUpper(name))
	}
	for _, name := range f.optional() {
		value := map[string]string{"boolean": "]", "array": " VALUE]…", "object": " JSON]"}[f.Properties[name].Type]
		if value == "" {
			value = " VALUE]"
		}
		words = append(words, "[--"+dashed(name)+value)
	}
	return strings.Join(words, " ")
}

func (f form) help() string {
	text := f.usage() + "\n\n" + f.tool.Description + "\n"
	for _, name := range slices.Concat(f.Required, f.optional()) {
		text += fmt.Sprintf("\n  %s\n      %s", dashed(name), f.Properties[name].Description)
	}
	return text
}

// parse returns the JSON object that args stand for. read is given each value.
func (f form) parse(args []string, read func(string) (string, error)) ([]byte, error) {
	given, words, err := f.flags(args)
	if err != nil {
		return nil, err
	}
	for _, name := range f.Required {
		switch {
		case len(given[name]) > 0:
		case len(words) == 0:
			return nil, fmt.Errorf("%s is missing", strings.ToUpper(name))
		default:
			given[name], words = words[:1], words[1:]
		}
	}
	if len(words) > 0 {
		return nil, errors.New("there are too many words, so put quotes round a value with spaces")
	}
	object := map[string]json.RawMessage{}
	for name, values := range given {
		for i := range values {
			if values[i], err = read(values[i]); err != nil {
				return nil, err
			}
		}
		if object[name], err = f.Properties[name].encode(values); err != nil {
			return nil, fmt.Errorf("%s %w", dashed(name), err)
		}
	}
	return json.Marshal(object)
}

// flags sorts args into the values of each flag, and plain words.
func (f form) flags(args []string) (given map[string][]string, words []string, err error) {
	given, names := map[string][]string{}, slices.Collect(maps.Keys(f.Properties))
	for ; len(args) > 0; args = args[1:] {
		if args[0] == "--" {
			return given, append(words, args[1:]...), nil
		}
		flag, isFlag := strings.CutPrefix(args[0], "--")
		if !isFlag {
			words = append(words, args[0])
			continue
		}
		flag, value, hasValue := strings.Cut(flag, "=")
		i := slices.IndexFunc(names, func(name string) bool { return dashed(name) == dashed(flag) })
		switch {
		case i < 0:
			return nil, nil, fmt.Errorf("there is no flag --%s", flag)
		case hasValue:
		case f.Properties[names[i]].Type == "boolean":
			value = "true"
		case len(args) == 1:
			return nil, nil, fmt.Errorf("--%s needs a value", flag)
		default:
			value, args = args[1], args[1:]
		}
		given[names[i]] = append(given[names[i]], value)
	}
	return given, words, nil
}

func (p property) encode(values []string) (json.RawMessage, error) {
	switch {
	case p.Type == "array" && p.Items != nil:
		items := make([]json.RawMessage, len(values))
		for i := range values {
			var err error
			if items[i], err = p.Items.encode(values[i : i+1]); err != nil {
				return nil, err
			}
		}
		return json.Marshal(items)
	case len(values) > 1:
		return nil, errors.New("is given twice")
	case p.Type == "string":
		return json.Marshal(values[0])
	case !json.Valid([]byte(values[0])):
		return nil, fmt.Errorf("takes JSON, and %.40q is none", values[0])
	}
	return json.RawMessage(values[0]), nil
}
