package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// openAIKeys are those that both of OpenAI's APIs have.
const openAIKeys = `model tools tool_choice parallel_tool_calls store stream stream_options temperature top_p top_logprobs metadata
	user safety_identifier service_tier prompt_cache_key prompt_cache_retention prompt_cache_options reasoning `

func (r *Request) readOpenAI(keys string) {
	r.only(r.top, openAIKeys+keys)
	r.Model = r.top.exact("model").Str
	// These search by themselves, with no tool in the request.
	if model := strings.ToLower(r.Model); strings.Contains(model, "-search") || strings.Contains(model, "deep-research") || strings.Contains(model, ":online") {
		r.extra("web_search")
	}
	r.tier(r.top)
	if stream := r.top.get("stream"); stream.Type != gjson.Null && !stream.IsBool() {
		r.failf("stream cannot be %.20q; use true or false", stream.Raw)
	}
	r.counted = r.object(r.top.exact("stream_options")).exact("include_usage").Type == gjson.True
	r.tools(r.top.get("tools"), 0)
}

func (r *Request) readResponses() {
	top := r.top
	r.readOpenAI("input instructions include text max_output_tokens max_tool_calls client_metadata truncation previous_response_id")
	r.Output = r.count(top, "max_output_tokens")
	r.Unbounded = r.Unbounded || top.get("previous_response_id").Type != gjson.Null
	r.scan(top.get("instructions"), "instructions", 0)
	r.scan(top.get("input"), "input", 0)
	for item := range r.objects(top.get("input")) {
		switch kind := item.get("type").Str; {
		case strings.HasSuffix(kind, "_output"):
			r.result(Tool{ID: cmp.Or(item.get("call_id").Str, item.get("id").Str), Content: content(item.get("output")) + item.get("tools").Raw}, textOutput(kind, item))
		case kind == "item_reference", kind == "" && item.get("role").Str == "":
			r.Unbounded = true
		}
	}
}

// textOutput returns a result's output, if it is of a kind that may be plain text.
func textOutput(kind string, item object) gjson.Result {
	if kind == "function_call_output" || kind == "custom_tool_call_output" {
		return item.get("output")
	}
	return gjson.Result{}
}

func (r *Request) readChat() {
	top := r.top
	r.readOpenAI(`messages max_tokens max_completion_tokens n stop seed logprobs logit_bias frequency_penalty presence_penalty
		response_format reasoning_effort verbosity functions function_call top_k min_p repetition_penalty thinking enable_thinking usage`)
	r.Output, r.Choices = max(r.count(top, "max_tokens"), r.count(top, "max_completion_tokens")), r.count(top, "n")
	r.scan(top.get("messages"), "messages", 0)
	for message := range r.objects(top.get("messages")) {
		if role := message.get("role").Str; role == "tool" || role == "function" {
			r.result(Tool{ID: message.get("tool_call_id").Str, Name: message.get("name").Str, Content: content(message.get("content"))}, message.get("content"))
		}
		r.Unbounded = r.Unbounded || message.get("audio").Type != gjson.Null
	}
}

func (r *Request) openAITool(tool object, depth int) {
	switch kind := undated(tool.get("type").String()); kind {
	case "function", "custom", "local_shell", "apply_patch", "computer", "computer_use_preview":
	case "namespace":
		r.tools(tool.get("tools"), depth+1)
	case "shell":
		if r.object(tool.exact("environment")).exact("type").Str != "local" {
			r.extra(kind)
		}
	case "tool_search":
		if tool.exact("execution").Str != "client" {
			r.extra(kind)
		}
	default:
		r.extra(strings.TrimSuffix(kind, "_preview"))
	}
}

func (r *Reply) responsesEvent(event gjson.Result) {
	index := event.Get("output_index").String()
	switch event.Get("type").Str {
	case "":
		if event.Get("output").Exists() { // the whole reply
			r.response(event)
		}
	case "response.output_item.added":
		if call, ok := responsesCall(event.Get("item")); ok {
			r.begin(index, call)
		}
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		r.extend(index, event.Get("delta").Str)
	case "response.output_item.done":
		r.responsesItem(index, event.Get("item"))
	case "response.completed", "response.incomplete":
		r.response(event.Get("response"))
	case "response.failed":
		r.response(event.Get("response"))
		r.Failed = true
	}
}

func (r *Reply) response(response gjson.Result) {
	for item := range items(response.Get("output")) {
		r.responsesItem("", item)
	}
	r.openAIUsage(response.Get("usage"), "input_tokens", "output_tokens")
	r.Counted, r.ended = response.Get("usage").IsObject(), true
}

// responsesItem reports a call once, though the last event repeats it.
func (r *Reply) responsesItem(index string, item gjson.Result) {
	if call, ok := responsesCall(item); ok && !r.reported[call.Key] {
		r.reported[call.Key] = true
		r.begin(index, call)
		r.finish(index)
	}
}

func responsesCall(item gjson.Result) (Tool, bool) {
	kind, ok := strings.CutSuffix(item.Get("type").Str, "_call")
	call := Tool{
		ID:      cmp.Or(item.Get("call_id").Str, item.Get("id").Str),
		Hosted:  slices.Contains([]string{"web_search", "file_search", "code_interpreter", "image_generation", "mcp"}, kind) || item.Get("execution").Str == "server",
		Name:    strings.TrimPrefix(item.Get("namespace").Str+"."+cmp.Or(item.Get("name").Str, kind), "."),
		Content: cmp.Or(item.Get("arguments").String(), item.Get("input").String(), item.Get("action").Raw, item.Get("operation").Raw, item.Get("code").Str),
	}
	call.Key = cmp.Or(call.ID, call.Name+" "+call.Content)
	return call, ok
}

func (r *Reply) chatEvent(event gjson.Result) {
	for choice := range items(event.Get("choices")) {
		prefix := choice.Get("index").String() + "/"
		for _, key := range []string{"delta", "message"} {
			for call := range items(choice.Get(key + ".tool_calls")) {
				index := prefix + call.Get("index").String()
				if r.chatCall(index, call.Get("id").Str, cmp.Or(call.Get("function").Raw, call.Get("custom").Raw)); key == "message" {
					r.finish(index)
				}
			}
			if call := choice.Get(key + ".function_call"); call.IsObject() {
				r.chatCall(prefix, "", call.Raw)
			}
		}
		if choice.Get("finish_reason").Str != "" {
			r.finishChoice(prefix)
		}
	}
	if usage := event.Get("usage"); usage.IsObject() {
		r.openAIUsage(usage, "prompt_tokens", "completion_tokens")
		r.Counted = r.ended
	}
}

// chatCall takes part of a call. Some servers give every call the same index.
func (r *Reply) chatCall(index, id, function string) {
	name := gjson.Get(function, "name").Str
	if open := r.find(index); open == nil || id != "" && id != open.ID {
		r.finish(index)
		r.begin(index, Tool{ID: id, Key: chatKey(index, id), Name: name})
	} else if name != open.Name { // some repeat the name, and some send it in pieces
		open.Name, r.pending = open.Name+name, r.pending+len(name)
	}
	r.extend(index, gjson.Get(function, "arguments").String()+gjson.Get(function, "input").Str)
}

func chatKey(index, id string) string { return index + " " + id }

// openAIUsage takes counts in which cached tokens are part of the input.
func (r *Reply) openAIUsage(usage gjson.Result, input, output string) {
	read, written := tokens(usage, input+"_details.cached_tokens"), tokens(usage, input+"_details.cache_write_tokens")
	// Some servers count reasoning only in the total.
	made := max(tokens(usage, output), tokens(usage, "total_tokens")-tokens(usage, input))
	r.Tokens = Tokens{Input: max(0, tokens(usage, input)-read-written), CacheRead: read, CacheWrite: written, Output: made}
}
