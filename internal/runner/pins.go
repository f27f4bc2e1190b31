package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/integrations/mcp"
	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/journal"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/policy"
)

// A task trusts one listing of each MCP server at a time, and an agent is
// shown no other. A listing comes to be trusted by the task file's pin, by a person's
// approval or, for a server with no pin, by the repository's latest such approval.

// maxToolAsks bounds how often servers that keep changing can trouble a person.
const maxToolAsks = 10

// pin returns the listing that the task trusts.
func (b *book) pin(server string) (task.Pin, bool) {
	for _, pin := range slices.Backward(b.progress().pins) {
		if pin.Server == server {
			return pin, true
		}
	}
	return task.Pin{}, false
}

// askAbout returns the task's latest ask that has a pin of some kind, or else one that was
// refused elsewhere in its family. Its ID is empty if there is none.
func (b *book) askAbout(match func(task.Pin) bool) askEntry {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.askAboutLocked(match); e != nil {
		return *e
	}
	for _, e := range b.relatives().asks {
		if e.refusal != "" && slices.ContainsFunc(e.Pins, match) {
			return *e
		}
	}
	return askEntry{}
}

func (b *book) askAboutLocked(match func(task.Pin) bool) *askEntry {
	return b.findLast(func(e *askEntry) bool { return (e.closed || e.open()) && slices.ContainsFunc(e.Pins, match) })
}

func (s mcpServer) trustedListing() (mcp.Listing, error) {
	pin, pinned := s.book.pin(s.Name)
	if !pinned {
		return mcp.Listing{}, fmt.Errorf("nobody has approved the tools of the MCP server %s", s.Name)
	}
	text, err := s.store.Read(pin.Listing)
	if err != nil {
		return mcp.Listing{}, err
	}
	return mcp.ParseListing(text)
}

// memory is the key of the listing that needs no approval. Under a task file's pin
// it is only kept to show what has changed, and vouches for nothing to other tasks.
func (s mcpServer) memory() string {
	if s.Pin != "" {
		return "mcp/" + digestOf(s.Pin) + ".json"
	}
	if !s.Remote() {
		return "mcp/" + digestOf(s.start.Repo.Location, "run", s.Run, fmt.Sprintf("%q", s.Env)) + ".json"
	}
	return "mcp/" + digestOf(s.start.Repo.Location, s.URL.String(), s.Credential) + ".json"
}

// expected returns the listing that a new one is compared with, if there is any.
func (s mcpServer) expected(ctx context.Context) (listing mcp.Listing, known bool, err error) {
	if _, pinned := s.book.pin(s.Name); pinned {
		listing, err = s.trustedListing()
		return listing, true, err
	}
	return s.remembered(ctx)
}

func (s mcpServer) remembered(ctx context.Context) (listing mcp.Listing, known bool, err error) {
	listing, _, err = bucket.ReadJSON[mcp.Listing](ctx, s.runner.home.Objects(), s.memory())
	if errors.Is(err, fs.ErrNotExist) {
		return listing, false, nil
	}
	return listing, err == nil, err
}

// offer is a listing that a server has given, and what stands between it and the task's trust.
type offer struct {
	mcpServer
	listing mcp.Listing
	pin     task.Pin
	trusted bool
	// refusal is a person's.
	refusal string
}

// consider trusts a listing if it may be trusted.
func (s mcpServer) consider(ctx context.Context, listing mcp.Listing) (o offer, err error) {
	text := listing.JSON()
	o = offer{mcpServer: s, listing: listing}
	o.pin = task.Pin{Server: s.Name, Listing: task.Blob{SHA256: strings.TrimPrefix(listing.Digest(), "sha256:"), Size: int64(len(text))}}
	if now, _ := s.book.pin(s.Name); now == o.pin {
		o.trusted = true
		return o, nil
	}
	record := journal.Record{Kind: journal.KindMCP, Step: s.step, Action: "trust the tools of " + s.Name, Verdict: policy.Allow.String(), Pin: &o.pin}
	asked := s.book.askAbout(o.is)
	earlier, known, err := s.remembered(ctx)
	switch {
	case err != nil:
		return o, err
	case asked.refusal != "":
		o.refusal = fmt.Sprintf("the tools that the MCP server %s now lists were refused, as approval %s: %s", s.Name, asked.ID, asked.refusal)
		return o, nil
	case asked.approved():
		record.Approval, record.Reason = asked.ID, "a person approved them"
	case s.Pin == o.pin.Digest():
		record.Reason = "they have the task file's pin"
	case s.Pin == "" && known && earlier.Digest() == o.pin.Digest():
		record.Reason = "a person approved them for this repository"
	default:
		return o, nil
	}
	if _, err := s.store.Put(bytes.NewReader(text)); err != nil {
		return o, err
	}
	if s.Pin == "" && asked.approved() || s.Pin == o.pin.Digest() && !known {
		if err := s.runner.home.Objects().Put(ctx, s.memory(), bytes.NewReader(text)); err != nil {
			return o, err
		}
	}
	s.note(fmt.Sprintf("the MCP server %s has %s, with the pin %s", s.Name, count(len(listing.Tools), "tool"), o.pin.Digest()))
	o.trusted = true
	return o, s.book.record(record)
}

func (o offer) is(pin task.Pin) bool { return pin == o.pin }

// toolsAsk shows what is new in each offer. The operator's approvers answer it, since
// the repository's other tasks go by their answer.
func (c *setting) toolsAsk(ctx context.Context, offers ...offer) (task.Ask, error) {
	ask := task.Ask{Kind: task.AskPin, Step: offers[0].step, Layers: []string{"operator"}}
	var names, reasons, credentials, digests []string
	var body strings.Builder
	for _, o := range offers {
		earlier, known, err := o.expected(ctx)
		if err != nil {
			return ask, err
		}
		summary, changes := o.listing.Changes(earlier)
		reason, then := "Nobody has approved the tools of %s yet.", "approving trusts them for this repository's later tasks too"
		if known {
			reason = "The tools of %s have changed."
		} else if o.Pin != "" {
			reason = "The tools of %s are not those of the task file's pin."
		}
		if o.Pin != "" {
			then = "approving trusts them for this task alone, until its file has the new pin"
		}
		names, reasons, digests = append(names, o.Name), append(reasons, fmt.Sprintf(reason, o.Name)), append(digests, o.Name, o.pin.Digest())
		if o.Credential != "" {
			credentials = append(credentials, o.Credential)
		}
		ask.Pins = append(ask.Pins, o.pin)
		ask.Notes = append(ask.Notes, fmt.Sprintf("%s: %s", o.Name, summary), fmt.Sprintf("%s: pin %s; %s", o.Name, o.pin.Digest(), then))
		where := "at " + o.URL.String()
		if !o.Remote() {
			where = "in the sandbox"
			ask.Notes = append(ask.Notes, o.Name+": it runs in the sandbox, so this list is the sandbox's own word")
		}
		fmt.Fprintf(&body, "server %s %s\n%s", o.Name, where, changes)
	}
	ask.Action = "trust the tools of the MCP server " + strings.Join(names, ", and of ")
	ask.Reason = strings.Join(reasons, " ") + " An agent takes their descriptions as instructions."
	ask.Credential = strings.Join(credentials, ", ")
	var err error
	ask.Body, err = c.store.Put(strings.NewReader(body.String()))
	ask.Digest = digestOf(append(digests, ask.Body.SHA256)...)
	return ask, err
}

// askTools returns the ID of an ask about the offers, which it makes unless there is one.
func (c *setting) askTools(ctx context.Context, note string, offers ...offer) (string, error) {
	b := c.book
	// This comes first too, so that no card is stored that will not be shown.
	b.mu.Lock()
	id, err := b.toolsAskedLocked(offers[0])
	b.mu.Unlock()
	if id != "" || err != nil {
		return id, err
	}
	ask, err := c.toolsAsk(ctx, offers...)
	if err != nil {
		return "", err
	}
	ask.Notes = append(ask.Notes, note)
	b.mu.Lock()
	defer b.mu.Unlock()
	if id, err = b.toolsAskedLocked(offers[0]); id != "" || err != nil {
		return id, err
	}
	if id, err = c.holdLocked(0, ask); err != nil {
		return "", gate.Refusal(fmt.Sprintf("the list of tools of %s is not trusted: %v", offers[0].Name, err))
	}
	return id, nil
}

// toolsAskedLocked returns the ID of an earlier ask about an offer. Without one, it
// fails if the family may make no more.
func (b *book) toolsAskedLocked(o offer) (string, error) {
	if e := b.askAboutLocked(o.is); e != nil {
		return e.ID, nil
	}
	// Each server in the sandbox has a first ask of its own.
	asks, servers := 0, map[string]bool{}
	for _, e := range b.familyAsks() {
		if e.Kind == task.AskPin && servers[e.Pins[0].Server] {
			asks++
		} else if e.Kind == task.AskPin {
			servers[e.Pins[0].Server] = true
		}
	}
	if asks >= maxToolAsks {
		return "", gate.Refusal(fmt.Sprintf("the tools of %s have changed, and the task has asked about changed tools %d times already", o.Name, maxToolAsks))
	}
	return "", nil
}

// meetServers settles which tools the task trusts, before any client's clock runs. Until
// that is done, it leaves one open ask about all the servers that need it.
func (c *setting) meetServers(ctx context.Context, step int) (settled bool, err error) {
	network := gate.NewNetwork(c.route)
	defer network.CloseIdle()
	var unknown []offer
	for _, s := range c.mcpServers(step, network) {
		if _, pinned := c.book.pin(s.Name); pinned || c.book.askAbout(func(p task.Pin) bool { return p.Server == s.Name }).refusal != "" {
			continue
		}
		listing, _, err := s.list(ctx)
		if err != nil {
			return false, err
		}
		o, err := s.consider(ctx, listing)
		if err != nil {
			return false, err
		}
		if !o.trusted {
			unknown = append(unknown, o)
		}
	}
	if len(unknown) == 0 {
		return true, nil
	}
	_, err = c.askTools(ctx, "if this is denied, the task goes on without them", unknown...)
	if errors.As(err, new(gate.Refusal)) {
		err = task.Permanent(err)
	}
	return false, err
}

// verify lists the server's tools just before a call, and holds that while a person
// is asked about a change. A pause drops the call, and the guest brings it again.
func (s mcpServer) verify(ctx context.Context, tool string) (mcp.Listing, mcp.Session, error) {
	for {
		listing, session, err := s.list(ctx)
		trusted := false
		if err == nil {
			trusted, err = s.settle(ctx, listing, fmt.Sprintf("a call of %s/%s waits, and goes only if this is approved", s.Name, tool))
		}
		if err != nil || trusted {
			return listing, session, err
		}
	}
}

// vet is verify for a server in the sandbox, which the guest lists.
func (s mcpServer) vet(ctx context.Context, listing mcp.Listing) error {
	for {
		if trusted, err := s.settle(ctx, listing, "if this is denied, the task goes on without them"); err != nil || trusted {
			return err
		}
	}
}

// settle trusts a listing or refuses it. If it can do neither, it returns once a person has been asked.
func (s mcpServer) settle(ctx context.Context, listing mcp.Listing, note string) (trusted bool, err error) {
	o, err := s.consider(ctx, listing)
	switch {
	case err != nil || o.trusted:
		return o.trusted, err
	case o.refusal != "":
		return false, gate.Refusal(o.refusal)
	}
	id, err := s.askTools(ctx, note, o)
	if err == nil {
		_, err = desk{s.book, s.session}.Await(ctx, id)
	}
	return false, err
}
