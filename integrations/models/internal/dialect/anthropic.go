package dialect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func (r *Request) readMessages() {
	top := r.top
	r.only(top, `model messages system tools tool_choice max_tokens metadata stop_sequences stream temperature top_k top_p
		thinking context_management output_config output_format service_tier speed inference_geo cache_control diagnostics`)
	r.Model, r.Output = top.exact("model").Str, r.count(top, "max_tokens")
	r.Thinking = min(r.object(top.get("thinking")).get("budget_tokens").Int(), maxCount)
	if speed := top.get("speed").String(); speed != "" && speed != "standard" {
		r.Premium *= 6
	}
	if region := top.get("inference_geo").String(); region != "" && region != "global" {
		r.Premium *= 1.1
	}
	for edit := range r.objects(r.object(top.get("context_management")).get("edits")) {
		// Any other edit may run the model again, past max_tokens.
		if kind := edit.get("type").String(); !strings.HasPrefix(kind, "clear_") {
			r.extra(undated(kind))
		}
	}
	r.cacheControl(top.get("cache_control"))
	r.tools(top.get("tools"), 0)
	r.scan(top.get("system"), "system", 0)
	r.scan(top.get("messages"), "messages", 0)
	for message := range r.objects(top.get("messages")) {
		for block := range r.objects(message.get("content")) {
			if block.get("type").Str == "tool_result" {
				r.result(Tool{ID: block.get("tool_use_id").Str, Content: content(block.get("content")), Failed: block.get("is_error").Bool()}, block.get("content"))
			}
		}
	}
}

func (r *Request) cacheControl(value gjson.Result) {
	ttl := r.object(value).get("ttl").String()
	r.LongCache = r.LongCache || ttl != "" && ttl != "5m"
}

var date = regexp.MustCompile(`_\d{4}_?\d\d_?\d\d$`)

// undated gives a tool's type without its version.
func undated(kind string) string { return date.ReplaceAllString(kind, "") }

func (r *Request) anthropicTool(tool object) {
	r.cacheControl(tool.get("cache_control"))
	if kind := undated(tool.get("type").String()); !slices.Contains([]string{"", "custom", "bash", "text_editor", "computer", "memory"}, kind) {
		r.extra(kind)
	}
}

func (r *Reply) messagesEvent(event gjson.Result) {
	index := event.Get("index").String()
	switch event.Get("type").Str {
	case "message": // the whole reply
		for block := range items(event.Get("content")) {
			r.messagesBlock("", block)
			r.finish("")
		}
		r.messagesUsage(event.Get("usage"))
		r.Counted, r.ended = event.Get("usage").IsObject(), true
	case "message_start":
		// A call that the provider's own code makes comes whole, in here.
		for block := range items(event.Get("message.content")) {
			r.messagesBlock("", block)
			r.finish("")
		}
		r.messagesUsage(event.Get("message.usage"))
	case "content_block_start":
		r.messagesBlock(index, event.Get("content_block"))
	case "content_block_delta":
		r.extend(index, event.Get("delta.partial_json").Str)
	case "content_block_stop":
		r.finish(index)
	case "message_delta":
		r.messagesUsage(event.Get("usage"))
		r.Counted = event.Get("usage").IsObject() && event.Get("delta.stop_reason").Str != ""
	case "message_stop":
		r.ended = true
	}
}

func (r *Reply) messagesBlock(index string, block gjson.Result) {
	switch kind := block.Get("type").Str; {
	case strings.HasSuffix(kind, "tool_use"):
		id := block.Get("id").Str
		r.finish(index)
		r.begin(index, Tool{ID: id, Key: id, Name: block.Get("name").Str, Content: block.Get("input").Raw, Hosted: kind != "tool_use"})
	case strings.HasSuffix(kind, "_tool_result"):
		r.report(r.Result, Tool{ID: block.Get("tool_use_id").Str, Content: content(block.Get("content"))})
	}
}

// messagesUsage takes counts that are cumulative, and that an event may leave out.
func (r *Reply) messagesUsage(usage gjson.Result) {
	for key, count := range map[string]*int64{
		"input_tokens": &r.Tokens.Input, "cache_read_input_tokens": &r.Tokens.CacheRead, "cache_creation_input_tokens": &r.Tokens.CacheWrite,
		"cache_creation.ephemeral_1h_input_tokens": &r.Tokens.LongWrite, "output_tokens": &r.Tokens.Output,
	} {
		// The totals leave out the rounds in which the conversation was compacted.
		var rounds int64
		for round := range items(usage.Get("iterations")) {
			rounds += tokens(round, key)
		}
		*count = max(*count, tokens(usage, key), min(rounds, maxCount))
	}
}
