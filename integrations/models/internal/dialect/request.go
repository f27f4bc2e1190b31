// Package dialect reads the requests and replies of the model APIs. It does no I/O.
//
// A request comes from a hostile guest, so whatever a provider could read in
// another way than this package does is an error, and whatever is not known to
// be plain inference is named, for the policy to judge.
package dialect

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	maxExtras  = 32
	maxResults = 10_000
	// hiddenPrompt is more than any provider adds to a prompt by itself.
	hiddenPrompt = 4096
)

// Tool is a call of a tool, or its result.
type Tool struct {
	// ID is empty where the API has none, and Name where a result does not say.
	ID, Name, Content string
	// Failed marks a result that the agent calls an error, and a call that was cut short.
	Failed bool
	// Key tells a call from the others of its reply. Hosted says that the provider runs it.
	Key    string
	Hosted bool
}

// Request is what a request to a model asks for.
type Request struct {
	Model string
	// Extras names what the provider would do beyond inference.
	Extras []string
	// Results are those of every tool call in the conversation so far.
	Results []Tool
	// Input is the most tokens that the prompt can have, unless Unbounded says that
	// the body does not show its size.
	Input     int64
	Unbounded bool
	// Output is the limit on each of Choices answers, or 0. It must stay above Thinking.
	Output, Choices, Thinking int64
	// Premium multiplies the price, for a faster service or a chosen region.
	Premium float64
	// LongCache says that the prompt may be cached for an hour, which costs more.
	LongCache bool

	route Route
	body  string
	top   object
	// places has where each of Results is in the body.
	places []gjson.Result
	// counted says that a stream of chat is asked to end with its use.
	counted bool
	err     error
}

// Read reads a request's body. The model is the one that the path named, if any.
func Read(route Route, model string, body []byte) (*Request, error) {
	r := &Request{Model: model, Input: int64(len(body)) + hiddenPrompt, Premium: 1, route: route, body: string(body)}
	if route == list {
		if len(body) > 0 {
			return nil, errors.New("a request for the list of models has no body")
		}
		return r, nil
	}
	if !utf8.Valid(body) || !json.Valid(body) {
		return nil, errors.New("the body is not one JSON value in UTF-8")
	}
	switch r.top = r.object(gjson.Parse(r.body)); route {
	case messages, messagesCount:
		r.readMessages()
	case responses:
		r.readResponses()
	case chat:
		r.readChat()
	default:
		r.readGemini(r.top)
	}
	if r.Model == "" {
		r.failf("the request names no model")
	}
	r.Choices = max(r.Choices, 1)
	if r.Choices > 128 {
		r.failf("the request asks for more than 128 answers")
	}
	return r, r.err
}

// Route returns the route that the request was read for.
func (r *Request) Route() Route { return r.route }

func (r *Request) failf(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func (r *Request) extra(name string) {
	if len(r.Extras) == maxExtras {
		r.failf("the request uses more than %d kinds of tool that are not the client's", maxExtras)
	} else if name = cmp.Or(name, "unknown"); !slices.Contains(r.Extras, name) {
		r.Extras = append(r.Extras, name)
	}
	r.Unbounded = true
}

func (r *Request) result(t Tool, place gjson.Result) {
	if len(r.Results) == maxResults {
		r.failf("the request has more than %d tool results", maxResults)
		return
	}
	r.Results, r.places = append(r.Results, t), append(r.places, place)
}

// only names as an extra each key that is not among the known ones.
func (r *Request) only(o object, known string) {
	names := strings.Fields(fold(known))
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if f := o[name]; !slices.Contains(names, name) && f.Type != gjson.Null && f.Raw != "[]" && f.Type != gjson.False {
			r.extra(snake(f.key))
		}
	}
}

// tier notes a service that costs more, by the most that any model charges for it.
func (r *Request) tier(o object) {
	switch o.get("service_tier").String() {
	case "", "auto", "default", "standard", "standard_only", "flex":
	default:
		r.Premium *= 2.5
	}
}

// Body returns the body to send. It is the guest's own, unless output sets a new
// limit on the answer, or a stream must be told to report its use.
func (r *Request) Body(output int64) []byte {
	body, limit := r.body, strconv.FormatInt(output, 10)
	switch {
	case output == 0:
	case r.route == geminiGenerate:
		body = with(body, "generationConfig", with(r.top.get("generationConfig").Raw, "maxOutputTokens", limit))
	case r.route == responses:
		body = with(body, "max_output_tokens", limit)
	case r.route == messages:
		body = with(body, "max_tokens", limit)
	default:
		old := r.top.get("max_tokens").Type != gjson.Null
		if old {
			body = with(body, "max_tokens", limit)
		}
		if !old || r.top.get("max_completion_tokens").Exists() {
			body = with(body, "max_completion_tokens", limit)
		}
	}
	if options := r.top.get("stream_options"); r.route == chat && r.top.get("stream").Bool() && !r.counted {
		body = with(body, "stream_options", with(options.Raw, "include_usage", "true"))
	}
	return []byte(body)
}
