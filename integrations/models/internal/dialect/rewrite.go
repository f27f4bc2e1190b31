package dialect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Swap is the call that takes another's place. Its arguments are a JSON object.
type Swap struct{ Name, Arguments string }

// Calls returns the calls for the agent that the rest of a reply holds, from an event's start.
func Calls(route Route, rest []byte) (calls []Tool, err error) {
	r := (&Request{route: route, Choices: 1}).Reply()
	r.Result = func(Tool) error { return nil }
	r.Call = func(t Tool) error {
		if !t.Hosted {
			calls = append(calls, t)
		}
		return nil
	}
	_, _ = r.Write(rest) // Abandon has the same error
	r.takeLast()
	err = r.Abandon()
	return calls, err
}

// Rewrite returns the rest of a reply with calls swapped, by their Key. Events that
// are not about those stay byte for byte.
func Rewrite(route Route, rest []byte, swaps map[string]Swap) ([]byte, error) {
	w := rewriter{route: route, swaps: swaps, open: map[string]string{}}
	var out []byte
	if text := bytes.TrimSpace(rest); bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")) {
		out = []byte(each(gjson.ParseBytes(text), func(value gjson.Result) string { return w.event(value)[0] }))
	} else {
		out = w.stream(rest)
	}
	calls, err := Calls(route, out)
	if slices.ContainsFunc(calls, func(t Tool) bool {
		swap, ok := swaps[t.Key]
		return ok && (t.Name != swap.Name || t.Content != swap.Arguments)
	}) {
		return nil, errors.New("a refused tool call could not be taken out of the model's reply")
	}
	return out, err
}

// KeepAlive returns what can go between two events of a stream, and means nothing.
func (r *Request) KeepAlive() []byte {
	switch r.route {
	case messages:
		return []byte("event: ping\ndata: {\"type\": \"ping\"}\n\n")
	case responses, chat:
		return []byte(": keep-alive\n\n")
	default:
		return nil // Gemini's calls come whole, and its older clients fail on a comment
	}
}

type rewriter struct {
	route Route
	swaps map[string]Swap
	// open has the key of the latest call at each index.
	open map[string]string
}

func (w rewriter) stream(rest []byte) (out []byte) {
	var data []byte
	named, start := false, 0
	for at := 0; start < len(rest); {
		line := rest[at:]
		if end := bytes.IndexAny(line, "\r\n"); end >= 0 {
			line = line[:end]
		}
		if at += len(line); bytes.HasPrefix(rest[at:], []byte("\r\n")) {
			at++
		}
		at = min(at+1, len(rest))
		if part, ok := bytes.CutPrefix(bytes.TrimPrefix(line, []byte("\ufeff")), []byte("data:")); ok {
			data = append(append(data, part...), '\n')
		}
		if named = named || bytes.HasPrefix(line, []byte("event:")); len(line) > 0 {
			continue
		}
		event := gjson.ParseBytes(bytes.TrimSpace(data))
		if events := w.event(event); len(events) == 1 && events[0] == event.Raw {
			out = append(out, rest[start:at]...)
		} else {
			for _, text := range events {
				if named {
					out = fmt.Appendf(out, "event: %s\n", gjson.Get(text, "type").Str)
				}
				out = fmt.Appendf(out, "data: %s\n\n", strings.ReplaceAll(text, "\n", " "))
			}
		}
		data, named, start = nil, false, at
	}
	return out
}

// event returns the events that stand for one.
func (w rewriter) event(event gjson.Result) []string {
	switch {
	case !event.IsObject():
		return []string{event.Raw}
	case w.route == messages:
		return w.messagesEvent(event)
	case w.route == responses:
		return w.responsesEvent(event)
	case w.route == chat:
		return []string{edit(event, w.chatChoice, "choices")}
	default:
		return []string{edit(event, w.geminiPart, "candidates", "content", "parts")}
	}
}

// each returns a list, or a lone value, with its items changed.
func each(value gjson.Result, change func(gjson.Result) string) string {
	var parts []string
	changed := false
	for item := range items(value) {
		parts = append(parts, change(item))
		changed = changed || parts[len(parts)-1] != item.Raw
	}
	switch {
	case !changed:
		return value.Raw
	case value.IsArray():
		return "[" + strings.Join(parts, ",") + "]"
	default:
		return parts[0]
	}
}

// edit returns an object with what lies at a path changed, through any lists.
func edit(object gjson.Result, change func(gjson.Result) string, path ...string) string {
	if len(path) == 0 {
		return change(object)
	}
	inner := object.Get(path[0])
	if text := each(inner, func(item gjson.Result) string { return edit(item, change, path[1:]...) }); text != inner.Raw {
		return with(object.Raw, path[0], text)
	}
	return object.Raw
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always can be
	return string(quoted)
}

func (w rewriter) messagesEvent(event gjson.Result) []string {
	swapped := func(block gjson.Result, input string) string {
		swap, ok := w.swaps[block.Get("id").Str]
		if !ok || block.Get("type").Str != "tool_use" {
			return block.Raw
		}
		return with(with(block.Raw, "name", quote(swap.Name)), "input", cmp.Or(input, swap.Arguments))
	}
	index := event.Get("index").String()
	switch block := event.Get("content_block"); event.Get("type").Str {
	case "content_block_start":
		delete(w.open, index)
		if text := swapped(block, "{}"); text != block.Raw {
			w.open[index] = ""
			return []string{with(event.Raw, "content_block", text), fmt.Sprintf(
				`{"type":"content_block_delta","index":%d,"delta":{"type":"input_json_delta","partial_json":%s}}`,
				event.Get("index").Int(), quote(w.swaps[block.Get("id").Str].Arguments))}
		}
	case "content_block_delta":
		if _, gone := w.open[index]; gone {
			return nil
		}
	}
	whole := func(block gjson.Result) string { return swapped(block, "") }
	return []string{edit(gjson.Parse(edit(event, whole, "content")), whole, "message", "content")}
}

func (w rewriter) responsesEvent(event gjson.Result) []string {
	index := event.Get("output_index")
	if item := event.Get("item"); item.Exists() {
		text := edit(event, w.responsesItem, "item")
		if delete(w.open, index.String()); text != event.Raw {
			w.open[index.String()] = ""
		}
		return []string{text}
	}
	if _, gone := w.open[index.String()]; gone && index.Exists() {
		return nil
	}
	if event.Get("response").Exists() {
		return []string{edit(event, w.responsesItem, "response", "output")}
	}
	return []string{edit(event, w.responsesItem, "output")}
}

func (w rewriter) responsesItem(item gjson.Result) string {
	call, isCall := responsesCall(item)
	swap, ok := w.swaps[call.Key]
	if !isCall || !ok {
		return item.Raw
	}
	// The item comes back in the next request, where its ID must suit its type.
	kind, key, id := item.Get("type").Str, "arguments", item.Get("id").Str
	if kind == "custom_tool_call" {
		key = "input"
	} else if kind != "function_call" {
		kind, id = "function_call", "fc_"+id[strings.Index(id, "_")+1:]
	}
	return fmt.Sprintf(`{"type":%q,"id":%s,"call_id":%s,"status":%s,"name":%s,%q:%s}`,
		kind, quote(id), quote(call.ID), quote(cmp.Or(item.Get("status").Str, "completed")), quote(swap.Name), key, quote(swap.Arguments))
}

func (w rewriter) chatChoice(choice gjson.Result) string {
	prefix := choice.Get("index").String() + "/"
	for _, part := range []string{"delta", "message"} {
		// piece gives a call's first piece all of the swap, and the others nothing.
		piece := func(index, id, key string) func(gjson.Result) string {
			return func(function gjson.Result) string {
				first := w.open[index] == "" || id != "" && w.open[index] != chatKey(index, id) || part == "message"
				if first {
					w.open[index] = chatKey(index, id)
				}
				switch swap, ok := w.swaps[w.open[index]]; {
				case !ok:
					return function.Raw
				case first:
					return fmt.Sprintf(`{"name":%s,%q:%s}`, quote(swap.Name), key, quote(swap.Arguments))
				default:
					return fmt.Sprintf(`{%q:""}`, key)
				}
			}
		}
		choice = gjson.Parse(edit(choice, func(call gjson.Result) string {
			index, id := prefix+call.Get("index").String(), call.Get("id").Str
			if call.Get("custom").Exists() {
				return edit(call, piece(index, id, "input"), "custom")
			}
			return edit(call, piece(index, id, "arguments"), "function")
		}, part, "tool_calls"))
		choice = gjson.Parse(edit(choice, piece(prefix, "", "arguments"), part, "function_call"))
	}
	return choice.Raw
}

func (w rewriter) geminiPart(part gjson.Result) string {
	return edit(part, func(call gjson.Result) string {
		swap, ok := w.swaps[geminiCall(call).Key]
		if !ok {
			return call.Raw
		}
		return with(with(call.Raw, "name", quote(swap.Name)), "args", swap.Arguments)
	}, "functionCall")
}

// Reword gives results other text, in the body too. It leaves one for which text returns "".
func (r *Request) Reword(text func(Tool) string) {
	var body strings.Builder
	done := 0
	for i, result := range r.Results {
		at := r.places[i]
		if at.Index < done || at.Raw == "" || !strings.HasPrefix(r.body[at.Index:], at.Raw) {
			continue
		}
		reworded := text(result)
		if reworded == "" {
			continue
		}
		value := quote(reworded)
		if r.route == geminiGenerate {
			value = `{"error":` + value + "}"
		}
		body.WriteString(r.body[done:at.Index] + value)
		done, r.Input = at.Index+len(at.Raw), r.Input+int64(max(0, len(value)-len(at.Raw)))
		r.Results[i].Content, r.Results[i].Failed = reworded, true
	}
	if done > 0 {
		r.body = body.String() + r.body[done:]
	}
}
