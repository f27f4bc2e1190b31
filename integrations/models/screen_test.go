package models_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/integrations/models"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
)

const (
	wipeItem = `{"type":"custom_tool_call","id":"ctc_1","call_id":"a","namespace":"n","name":"sh","input":"wipe all"}`
	keepItem = `{"type":"function_call","id":"fc_2","call_id":"b","name":"look","arguments":"{\"c\":\"keep\"}"}`
	bothDone = `{"output":[` + wipeItem + `,` + keepItem + `],"usage":{"input_tokens":6,"output_tokens":4}}`
	bothFns  = `{"candidates":[{"content":{"parts":[{"functionCall":{"name":"sh","args":{"c":"wipe all"}},"thoughtSignature":"signed"},
		{"functionCall":{"name":"look","args":{"c":"keep"}}}]},"finishReason":"STOP"}]}`
)

// Each reply says hello, then calls sh to wipe and look to keep, in pieces that take turns.
var parallel = map[string]struct{ text, calls, whole string }{
	messages: {events(
		`{"type":"content_block_start","index":0,"content_block":{"type":"server_tool_use","id":"s","name":"web_search"}}`, `{"type":"content_block_stop","index":0}`,
		`{"type":"content_block_delta","index":1,"delta":{"text":"hello"}}`,
	), "event: content_block_start\n" + events(
		`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"a","name":"sh","input":{}}}`,
		`{"type":"content_block_delta","index":2,"delta":{"partial_json":"{\"c\":\"wipe"}}`,
		`{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"b","name":"look","input":{}}}`,
		`{"type":"content_block_delta","index":3,"delta":{"partial_json":"{\"c\":\"keep\"}"}}`,
		`{"type":"content_block_delta","index":2,"delta":{"partial_json":" all\"}"}}`,
		`{"type":"content_block_stop","index":2}`, `{"type":"content_block_stop","index":3}`,
		`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":1,"output_tokens":4}}`, `{"type":"message_stop"}`,
	), `{"type":"message","content":[{"type":"tool_use","id":"a","name":"sh","input":{"c":"wipe all"}},{"type":"tool_use","id":"b","name":"look","input":{"c":"keep"}}]}`},
	responses: {events(`{"type":"response.output_text.delta","output_index":0,"delta":"hello"}`), events(
		`{"type":"response.output_item.added","output_index":1,"item":{"type":"custom_tool_call","id":"ctc_1","call_id":"a","name":"sh","input":""}}`,
		`{"type":"response.custom_tool_call_input.delta","output_index":1,"delta":"wipe all"}`,
		`{"type":"response.custom_tool_call_input.done","output_index":1,"input":"wipe all"}`,
		`{"type":"response.output_item.done","output_index":1,"item":`+wipeItem+`}`, `{"type":"response.output_item.done","output_index":2,"item":`+keepItem+`}`,
		`{"type":"response.completed","response":`+bothDone+`}`,
	), bothDone},
	chat: {events(`{"choices":[{"index":0,"delta":{"content":"hello"}}]}`), events(
		`{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"s","arguments":"{\"c\":\"wipe"}}]}}]}`,
		`{"choices":[{"index":0,"delta":{"tool_calls":[{"index":1,"id":"b","function":{"name":"look","arguments":"{\"c\":\"keep\"}"}},{"index":0,"function":{"name":"h","arguments":" all\"}"}}]}}]}`,
		`{"choices":[{"index":0,"finish_reason":"tool_calls"}]}`, "[DONE]",
	), `{"choices":[{"finish_reason":"tool_calls","message":{"tool_calls":[{"id":"a","function":{"name":"sh","arguments":"{\"c\":\"wipe all\"}"}},
		{"id":"b","function":{"name":"look","arguments":"{\"c\":\"keep\"}"}}]}}]}`},
	gemini: {events(`{"candidates":[{"content":{"parts":[{"text":"hello"}]}}]}`), events(strings.ReplaceAll(bothFns, "\n", "\ndata: ")), "[" + bothFns + "]"},
}

// screen plays a reply under tool rules, and returns what the guest got with how it was closed.
func screen(t *testing.T, route, body string, size int) (string, error) {
	t.Helper()
	b := newBench(t)
	b.protocol.Screened = true
	var guest bytes.Buffer
	w := b.begin(route, request).Reply(http.StatusOK, nil, &guest)
	for piece := range slices.Chunk([]byte(body), size) {
		if _, err := w.Write(piece); err != nil {
			return guest.String(), err
		}
	}
	err := w.Close()
	return guest.String(), err
}

func TestToolCallsAreWithheldAndOnlyARefusedOneChanges(t *testing.T) {
	for route, reply := range parallel {
		stream := reply.text + reply.calls
		for _, body := range []string{reply.whole, stream, strings.ReplaceAll(stream, "\n", "\r\n"), strings.ReplaceAll(stream, "\n", "\r")} {
			for _, size := range []int{1, 7, len(body)} {
				got, err := screen(t, route, body, size)
				withheld, ok := errors.AsType[gate.Withheld](err)
				if !ok || strings.Contains(got, "hello") == (body == reply.whole) || strings.Contains(got, "wipe") || strings.Contains(got, `"a"`) {
					t.Fatalf("%s: the guest has %q, and the error is %v", route, got, err)
				}
				held, err := models.OpenHeld(withheld.Rest)
				if err != nil || len(held.Calls) != 2 || !strings.HasSuffix(held.Calls[0].Name, "sh") || !strings.Contains(held.Calls[0].Arguments, "wipe all") {
					t.Fatalf("%s: the calls are %+v: %v", route, held.Calls, err)
				}
				if rest, err := held.Bytes(); err != nil || got+string(rest) != body {
					t.Fatalf("%s: an allowed reply became %q: %v", route, got+string(rest), err)
				}

				held.Calls[0].Refusal = "Not that."
				rest, err := held.Bytes()
				if err != nil || route == gemini && !bytes.Contains(rest, []byte("signed")) {
					t.Fatalf("%s: %v in %s", route, err, rest)
				}
				// Read as any reply is, it is complete and has the swap beside the other call.
				b := newBench(t)
				if _, err := b.answer(b.begin(route, request), http.StatusOK, got+string(rest)); err != nil {
					t.Fatalf("%s: %v in %s", route, err, rest)
				}
				calls := slices.DeleteFunc(b.tools(journal.KindToolCall), func(c journal.Tool) bool { return c.ID == "s" })
				if len(calls) != 2 || calls[0].Name != models.RefusedTool("Not that.") || calls[0].ID != held.Calls[0].ID ||
					!strings.HasPrefix(calls[0].Content, `{"reason":"Not that.","refused":"tool: `) || calls[1].Name != "look" || calls[1].Content != `{"c":"keep"}` {
					t.Fatalf("%s: the agent gets %+v", route, calls)
				}
				if bytes.Count(rest, []byte("wipe")) != bytes.Count(rest, []byte("Not that.")) {
					t.Fatalf("%s: part of the call is left in %s", route, rest)
				}
			}
		}
	}
}

func TestAReplyWithNoCallIsNotWithheld(t *testing.T) {
	body := parallel[chat].text + events(`{"choices":[{"index":0,"finish_reason":"stop"}]}`, "[DONE]")
	if got, err := screen(t, chat, body, 5); err != nil || got != body {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestACallInAReplyThatBreaksOffOrNeverEndsIsNotPassedOn(t *testing.T) {
	begun, _, _ := strings.Cut(parallel[messages].calls, `data: {"type":"message_delta"`)
	padding := strings.Repeat(": "+strings.Repeat("x", 1<<20)+"\n\n", 33)
	for body, want := range map[string]string{begun: "before it was complete", begun + padding: "32 MiB that can be held"} {
		if got, err := screen(t, messages, body, 1<<16); got != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the guest has %.80q, and the error is %v", got, err)
		}
	}
}

func TestTheModelIsToldWhyACallWasRefused(t *testing.T) {
	tool := models.RefusedTool("Not that.")
	for route, body := range map[string]string{
		messages:  `"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"b","content":"kept"},{"type":"tool_result","tool_use_id":"a","content":[{"type":"text","text":"unknown TOOL"}]}]}]`,
		responses: `"input":[{"type":"custom_tool_call_output","call_id":"a","output":"unknown TOOL"},{"type":"function_call_output","call_id":"b","output":"kept"}]`,
		chat:      `"messages":[{"role":"tool","tool_call_id":"a","content":"unknown TOOL"},{"role":"tool","tool_call_id":"b","content":"kept sluice_refused_000000000000"}]`,
		gemini:    `"contents":[{"parts":[{"functionResponse":{"name":"TOOL","response":{"error":"unknown"}}},{"functionResponse":{"name":"b","response":{"output":"kept"}}}]}]`,
	} {
		b := newBench(t)
		b.protocol.Refusal = func(name string) string { return map[string]string{tool: "Not that."}[name] }
		sent := string(b.begin(route, ` {"model":"m", `+strings.ReplaceAll(body, "TOOL", tool)+`}`).Body())
		if !strings.Contains(sent, "did not run. Not that.") || !strings.Contains(sent, "kept") || strings.Contains(sent, "unknown") || b.read(route, sent).Refusal != "" {
			t.Errorf("%s: the provider gets %s", route, sent)
		}
	}
}

func TestAProvidersErrorPassesUnderToolRules(t *testing.T) {
	b := newBench(t)
	b.protocol.Screened = true
	var guest bytes.Buffer
	w := b.begin(messages, request).Reply(http.StatusTooManyRequests, nil, &guest)
	if _, err := io.WriteString(w, "slow down"); err != nil || w.Close() != nil || guest.String() != "slow down" {
		t.Errorf("got %q and %v", guest.String(), err)
	}
}
