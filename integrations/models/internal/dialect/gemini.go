package dialect

import (
	"github.com/tidwall/gjson"
)

func (r *Request) readGemini(top object) {
	keys := "model contents systemInstruction tools toolConfig safetySettings generationConfig labels serviceTier store"
	if r.route == geminiCount {
		keys += " generateContentRequest"
		inner := r.object(top.get("generateContentRequest"))
		r.only(inner, "model contents systemInstruction tools toolConfig safetySettings generationConfig")
		r.geminiPrompt(inner)
	}
	r.only(top, keys)
	if model := top.get("model").String(); model != "" && model != r.Model && model != "models/"+r.Model {
		r.failf("the body names another model than the path does")
	}
	r.tier(top)
	settings := r.object(top.get("generationConfig"))
	r.Output, r.Choices = r.count(settings, "maxOutputTokens"), r.count(settings, "candidateCount")
	r.Thinking = min(r.object(settings.get("thinkingConfig")).get("thinkingBudget").Int(), maxCount)
	r.geminiPrompt(top)
}

func (r *Request) geminiPrompt(top object) {
	r.tools(top.get("tools"), 0)
	r.scan(top.get("systemInstruction"), "system", 0)
	r.scan(top.get("contents"), "contents", 0)
	for turn := range r.objects(top.get("contents")) {
		for part := range r.objects(turn.get("parts")) {
			for result := range r.objects(part.get("functionResponse")) {
				response := result.get("response")
				r.result(Tool{ID: result.get("id").Str, Name: result.get("name").Str, Content: response.Raw, Failed: response.Get("error").Exists()}, response)
			}
		}
	}
}

func geminiCall(call gjson.Result) Tool {
	return Tool{ID: call.Get("id").Str, Key: call.Raw, Name: call.Get("name").Str, Content: call.Get("args").Raw}
}

func (r *Reply) geminiEvent(event gjson.Result) {
	for candidate := range items(event.Get("candidates")) {
		for part := range items(candidate.Get("content.parts")) {
			if call := part.Get("functionCall"); call.Exists() {
				r.Calling = true
				r.report(r.Call, geminiCall(call))
			}
			if code := part.Get("executableCode"); code.Exists() {
				r.report(r.Call, Tool{Name: "code_execution", Content: code.Raw, Hosted: true})
			}
			if result := part.Get("codeExecutionResult"); result.Exists() {
				r.report(r.Result, Tool{Name: "code_execution", Content: result.Raw})
			}
		}
		if queries := candidate.Get("groundingMetadata.webSearchQueries"); queries.Exists() {
			r.report(r.Call, Tool{Name: "google_search", Content: queries.Raw, Hosted: true})
		}
		if pages := candidate.Get("urlContextMetadata.urlMetadata"); pages.Exists() {
			r.report(r.Call, Tool{Name: "url_context", Content: pages.Raw, Hosted: true})
		}
		if candidate.Get("finishReason").Str != "" {
			r.finishChoice(candidate.Get("index").String() + "/")
		}
	}
	r.ended = r.ended || event.Get("promptFeedback.blockReason").Exists()
	if usage := event.Get("usageMetadata"); usage.Get("promptTokenCount").Exists() {
		cached := tokens(usage, "cachedContentTokenCount")
		r.Tokens = Tokens{
			Input: max(0, tokens(usage, "promptTokenCount")-cached) + tokens(usage, "toolUsePromptTokenCount"), CacheRead: cached,
			Output: tokens(usage, "candidatesTokenCount") + tokens(usage, "thoughtsTokenCount"),
		}
		r.Counted = r.ended
	}
}
