package models

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sort"
	"strings"
	"time"

	"github.com/sluice-run/sluice/integrations/models/internal/dialect"
	"github.com/sluice-run/sluice/integrations/models/internal/prices"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
)

const (
	// leastOutput is the shortest limit that an answer is cut down to, so that a
	// call fits its budget.
	leastOutput = 8192
	// usualOutput is the limit for a call that sets none, to a model whose own is not known.
	usualOutput = 32768
)

// Ledger keeps a task's budget, and its record of model calls.
type Ledger interface {
	// Reserve sets aside as much as it can, from least to most, and writes the record
	// with that as its Reserved. Its error may be a gate.Refusal or a gate.Question.
	Reserve(ctx context.Context, record journal.Record, least, most task.Spend) (Reservation, error)
	// Tool writes the record of a tool's call or result, with its content. It passes
	// over a result whose Key is on record.
	Tool(record journal.Record, content string) error
	// Unpriced tells the task's followers that a model's price is not known.
	Unpriced(provider, model string)
}

// Reservation is a call's share of the budget.
type Reservation struct {
	task.Spend
	// Settle writes the record, and charges its Usage in place of the reservation.
	Settle func(journal.Record) error
}

// call follows one call to a model.
type call struct {
	ledger   Ledger
	request  *dialect.Request
	price    prices.Price
	exchange uint64
	// secrets must stay out of the record.
	secrets  []string
	reserved Reservation
	// input and output are the most tokens that it can use.
	input, output int64
	// limit is what replaces the request's own limit on an answer, or 0.
	limit int64

	status   int
	reply    *dialect.Reply
	to       io.Writer
	received int64
	// held is a reply that is not a stream, until its tool calls are on record.
	held  []byte
	whole bool
	tools int
	// screened says that a stream is held too, from its first call on. spoke is when
	// the guest last got any of it.
	screened bool
	spoke    time.Time
}

func (c *call) begin(ctx context.Context, provider config.Provider) error {
	c.price, c.reply = prices.Of(provider, c.request.Model), c.request.Reply()
	c.reply.Call = func(t dialect.Tool) error {
		c.tools++
		return c.record(journal.KindToolCall, t, "")
	}
	c.reply.Result = func(t dialect.Tool) error { return c.record(journal.KindToolResult, t, "") }
	if c.price.Guessed {
		c.ledger.Unpriced(provider.Name, c.request.Model)
	}
	// The results are on record even if the budget has no room for this call.
	if err := c.recordResults(ctx); err != nil {
		return err
	}
	return c.reserve(ctx, provider.Name)
}

// reserve sets aside the most that the call can cost. If the budget has less, it
// lowers the limit on the answer to what that pays for.
func (c *call) reserve(ctx context.Context, provider string) (err error) {
	r := c.request
	if c.input = min(r.Input, c.price.Context); r.Unbounded {
		c.input = c.price.Context
	}
	most := cmp.Or(r.Output, c.price.MaxOutput, usualOutput)
	least := min(most, max(r.Thinking, 0)+leastOutput)
	record := journal.Record{Kind: journal.KindModel, Exchange: c.exchange, Action: provider + " " + r.Model}
	if c.reserved, err = c.ledger.Reserve(ctx, record, c.worst(least), c.worst(most)); err != nil {
		return err
	}
	fits := func(output int64) bool {
		worst := c.worst(output)
		return worst.Cost <= c.reserved.Cost && worst.Tokens <= c.reserved.Tokens
	}
	limit := least + int64(sort.Search(int(most-least), func(i int) bool { return !fits(least + int64(i) + 1) }))
	// A free model is often a local one, which refuses a limit above its small context.
	if limit < most || r.Output == 0 && (c.price.MaxOutput == 0 || c.price.Guessed) && c.price.Output > 0 {
		c.limit = limit
	}
	c.output = limit * r.Choices
	return nil
}

// worst returns the most that the call can use, if each answer has at most output tokens.
func (c *call) worst(output int64) task.Spend {
	return c.usage(c.price.Dearest(c.input, output*c.request.Choices, c.request.LongCache)).Spend()
}

func (c *call) usage(t dialect.Tokens) task.Usage {
	return task.Usage{
		Calls: 1, ToolCalls: c.tools, Input: t.Input, CacheRead: t.CacheRead, CacheWrite: t.CacheWrite, Output: t.Output,
		Cost: c.price.Cost(t, c.request.Premium),
	}
}

func (c *call) Body() []byte { return c.request.Body(c.limit) }

func (c *call) Reply(status int, _ http.Header, w io.Writer) io.WriteCloser {
	c.status, c.to = status, w
	return c
}

func (c *call) succeeded() bool { return c.status/100 == 2 }

// Write passes on each piece as it comes, once the tool calls that it completes are on record.
func (c *call) Write(p []byte) (int, error) {
	if c.succeeded() {
		c.received += int64(len(p))
		if _, err := c.reply.Write(p); err != nil {
			return 0, err
		}
	}
	if c.reply.Whole() {
		c.held = append(c.held, p...)
		return len(p), nil
	}
	if c.screened && c.succeeded() {
		return len(p), c.sift(p)
	}
	return c.to.Write(p)
}

func (c *call) Close() (err error) {
	if c.succeeded() {
		err = c.reply.Close()
	}
	if c.whole = err == nil; c.whole {
		err = c.withhold()
	}
	if err == nil {
		_, err = c.to.Write(c.held)
	}
	return err
}

// End settles the call. One whose use is not known is charged the most that it can have used.
func (c *call) End(sent bool) error {
	err := c.reply.Abandon()
	record := journal.Record{Kind: journal.KindUsage, Exchange: c.exchange, Status: c.status, Served: c.label(c.reply.Model)}
	tokens, output := c.reply.Tokens, c.output
	switch {
	case !sent:
		record.Reason, record.Usage = "it was not sent", &task.Usage{}
		return errors.Join(err, c.reserved.Settle(record))
	case c.reply.Counted:
	// After a gateway's time-out, the model may have gone on.
	case c.status != 0 && !c.succeeded() && c.status != http.StatusGatewayTimeout && c.status != 524:
	case c.reply.Failed:
		record.Reason, output = "the provider gave up, and did not say what it had used", min(output, c.received)
	case c.whole && c.succeeded():
		record.Reason, output = "the provider did not say what it used", min(output, c.received)
	default:
		record.Reason = "it was broken off, and the provider may have gone on"
	}
	if record.Reason != "" {
		if tokens.Output = output; tokens.Prompt() == 0 {
			tokens = c.price.Dearest(c.input, output, c.request.LongCache)
		}
	}
	record.Usage = new(c.usage(tokens))
	if record.Reason != "" || c.price.Guessed && record.Usage.Cost > 0 {
		record.Usage.Estimated = 1
	}
	return errors.Join(err, c.reserved.Settle(record))
}

// label makes a name that the provider gave fit for the journal.
func (c *call) label(name string) string {
	for _, secret := range c.secrets {
		if len(secret) >= minSecret && strings.Contains(name, secret) {
			return ""
		}
	}
	return strings.ToValidUTF8(name[:min(len(name), maxLabel)], "")
}
