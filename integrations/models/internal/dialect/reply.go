package dialect

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// maxEvent bounds an event, a reply that is not a stream, and the calls that are open at once.
	maxEvent = 32 << 20
	maxCalls = 1000
)

// Tokens is what a call used. LongWrite is the part of CacheWrite that is kept
// for an hour. No other token is in two counts.
type Tokens struct {
	Input, CacheRead, CacheWrite, LongWrite, Output int64
}

// Prompt returns all the tokens of the prompt.
func (t Tokens) Prompt() int64 { return t.Input + t.CacheRead + t.CacheWrite }

func tokens(usage gjson.Result, path string) int64 {
	return min(max(usage.Get(path).Int(), 0), maxCount)
}

// Reply reads a successful reply as it arrives, in pieces of any size.
type Reply struct {
	// Call is told of a tool call during the Write that completes it, and Result of
	// what a tool gave that ran at the provider.
	Call, Result func(Tool) error
	// Tokens is what the provider has reported so far. Counted says that it is final.
	Tokens  Tokens
	Counted bool
	// Model is the one that answers, if the provider has named it.
	Model string
	// Failed says that the provider gave up, and said so.
	Failed bool
	// Calling says that a call for the agent has begun. Harmless counts the bytes of
	// the whole events before that.
	Calling  bool
	Harmless int64

	request *Request
	// line is what has come of a line, or of a reply that is not a stream. data is
	// that of the event so far.
	line, data []byte
	// known says that the reply's first byte has shown whether it is whole JSON.
	known, whole bool
	afterCR      bool
	written      int64
	ended        bool
	open         []*openCall
	pending      int
	calls        int
	reported     map[string]bool
	finished     map[string]bool
	err          error
}

type openCall struct {
	Tool
	index string
	parts []byte
}

// Reply returns a reader for the reply to this request.
func (r *Request) Reply() *Reply {
	return &Reply{request: r, reported: map[string]bool{}, finished: map[string]bool{}}
}

// Write fails if the reply cannot be put on record.
func (r *Reply) Write(p []byte) (int, error) {
	if first := bytes.TrimLeft(p, " \t\r\n"); !r.known && len(first) > 0 {
		r.known, r.whole = true, first[0] == '{' || first[0] == '['
	}
	for rest := p; len(rest) > 0 && r.err == nil; {
		if r.afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		end := bytes.IndexAny(rest, "\r\n")
		if r.afterCR = false; end < 0 || r.whole {
			r.line = append(r.line, rest...)
			break
		}
		blank := len(r.line)+end == 0
		r.takeLine(append(r.line, rest[:end]...))
		r.line, r.afterCR, rest = r.line[:0], rest[end] == '\r', rest[end+1:]
		if blank && !r.Calling {
			r.Harmless = r.written + int64(len(p)-len(bytes.TrimPrefix(rest, []byte("\n"))))
		}
	}
	r.written += int64(len(p))
	if len(r.line)+len(r.data)+r.pending > maxEvent {
		r.err = fmt.Errorf("the model sent more than %d MiB in one piece", maxEvent>>20)
	}
	return len(p), r.err
}

// Whole reports whether the reply is one JSON value, of which nothing is known until Close.
func (r *Reply) Whole() bool { return r.whole }

func (r *Reply) takeLine(line []byte) {
	if data, ok := bytes.CutPrefix(bytes.TrimPrefix(line, []byte("\ufeff")), []byte("data:")); ok {
		r.data = append(append(r.data, data...), '\n')
	} else if len(line) == 0 && len(r.data) > 0 {
		r.takeEvent(string(bytes.TrimSpace(r.data)))
		r.data = r.data[:0]
	}
}

func (r *Reply) takeEvent(data string) {
	if data == "[DONE]" && r.request.route == chat {
		r.finishAll("", false)
		r.ended = true
		return
	}
	for event := range items(gjson.Parse(data)) {
		if event.Get("type").Str == "error" || event.Get("error").Type != gjson.Null {
			r.Failed, r.ended = true, true
		}
		if r.Model == "" {
			r.Model = strings.Clone(cmp.Or(event.Get("message.model").Str, event.Get("response.model").Str, event.Get("model").Str, event.Get("modelVersion").Str))
		}
		switch r.request.route {
		case messages:
			r.messagesEvent(event)
		case responses:
			r.responsesEvent(event)
		case chat:
			r.chatEvent(event)
		default:
			r.geminiEvent(event)
		}
	}
}

func (r *Reply) takeLast() {
	if r.whole && gjson.ValidBytes(r.line) {
		r.takeEvent(string(r.line))
		r.finishAll("", false)
		r.ended = r.ended || r.request.route == chat
	} else if !r.whole {
		r.takeLine(r.line)
		r.takeLine(nil)
	}
}

// Close takes the end of the body. It fails if the model had not finished.
func (r *Reply) Close() error {
	r.takeLast()
	if r.err == nil && !r.ended {
		return errors.New("the model's reply ended before it was complete")
	}
	r.Counted = r.Counted || r.err == nil && !r.Failed && r.Tokens.Prompt() > 0 && r.Tokens.Output > 0
	return r.err
}

// Abandon reports the calls that were under way, of which the guest has seen part.
func (r *Reply) Abandon() error {
	r.finishAll("", true)
	return r.err
}

func (r *Reply) report(to func(Tool) error, t Tool) {
	if r.calls++; r.calls > maxCalls {
		r.err = fmt.Errorf("the model made more than %d tool calls in one reply", maxCalls)
	}
	if r.err == nil {
		r.err = to(t)
	}
}

func (r *Reply) find(index string) *openCall {
	if i := slices.IndexFunc(r.open, func(c *openCall) bool { return c.index == index }); i >= 0 {
		return r.open[i]
	}
	return nil
}

func (r *Reply) remove(c *openCall) {
	r.open = slices.DeleteFunc(r.open, func(o *openCall) bool { return o == c })
	r.pending -= len(c.ID) + len(c.Name) + len(c.Content) + len(c.parts)
}

// begin opens a call, or gives an open one its final form.
func (r *Reply) begin(index string, t Tool) {
	if c := r.find(index); c != nil {
		r.remove(c)
	}
	if len(r.open) == maxCalls {
		r.err = fmt.Errorf("the model made more than %d tool calls in one reply", maxCalls)
		return
	}
	r.open, r.Calling = append(r.open, &openCall{Tool: t, index: index}), r.Calling || !t.Hosted
	r.pending += len(t.ID) + len(t.Name) + len(t.Content)
}

func (r *Reply) extend(index, part string) {
	if c := r.find(index); c != nil {
		c.parts = append(c.parts, part...)
		r.pending += len(part)
	}
}

func (r *Reply) finish(index string) {
	if c := r.find(index); c != nil {
		r.remove(c)
		c.Content = cmp.Or(string(c.parts), c.Content)
		r.report(r.Call, c.Tool)
	}
}

func (r *Reply) finishAll(prefix string, cut bool) {
	for _, c := range slices.Clone(r.open) {
		if strings.HasPrefix(c.index, prefix) {
			c.Failed = cut
			r.finish(c.index)
		}
	}
}

// finishChoice ends one of the answers. The reply ends with the last.
func (r *Reply) finishChoice(prefix string) {
	r.finishAll(prefix, false)
	if !r.ended {
		r.finished[prefix] = true
		r.ended = int64(len(r.finished)) >= r.request.Choices
	}
}
