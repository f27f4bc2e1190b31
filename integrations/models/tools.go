package models

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/sluice-run/sluice/integrations/models/internal/dialect"
	"github.com/sluice-run/sluice/internal/journal"
)

const (
	// maxLabel bounds a tool's name and a call's ID in the journal.
	maxLabel = 200
	// minSecret is the length below which a key would be found by chance.
	minSecret = 8
)

// recordResults writes down the results that a request brings. Each request
// repeats the conversation, so a result has a key that is the same every time.
func (c *call) recordResults(ctx context.Context) error {
	seen := map[[sha256.Size]byte]int{}
	for _, result := range c.request.Results {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %t %s", result.ID, result.Name, result.Failed, result.Content))
		// Without IDs, only their number tells two calls with one result apart.
		seen[sum]++
		if err := c.record(journal.KindToolResult, result, fmt.Sprintf("%s-%d", hex.EncodeToString(sum[:12]), seen[sum])); err != nil {
			return err
		}
	}
	return nil
}

func label(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxLabel)], "") }

func (c *call) record(kind journal.Kind, t dialect.Tool, key string) error {
	// The gate masks a reply's bytes, but a tool's input is joined from many pieces.
	for _, secret := range c.secrets {
		if len(secret) >= minSecret {
			t.Content = strings.ReplaceAll(t.Content, secret, strings.Repeat("*", len(secret)))
		}
	}
	tool := &journal.Tool{ID: label(t.ID), Name: label(t.Name), Failed: t.Failed, Key: key}
	return c.ledger.Tool(journal.Record{Kind: kind, Exchange: c.exchange, Tool: tool}, t.Content)
}
