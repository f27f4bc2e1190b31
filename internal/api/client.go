package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sluice-run/sluice/internal/approval"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// ErrBroken means that the server went away during a request, which may or may
// not have taken effect. When no server took the request up, the error's kind is
// control.Unavailable instead.
var ErrBroken = errors.New("the connection to the server broke")

// Client calls the server of a state folder. It holds no connection, so it stays
// good when that server is replaced. Its methods are those of control.Control.
type Client struct {
	// base is the server's URL. The token is looked up each time, as it may be rotated.
	base  string
	token func() string
	http  *http.Client
}

// NewClient returns a client for home.
func NewClient(home *store.Home) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := home.Dial(ctx, socketName)
		if err != nil {
			return nil, control.Errorf(control.Unavailable, "no server answers in %s (%v); try again", home.Path(), errors.Unwrap(err))
		}
		return conn, nil
	}
	return &Client{base: "http://sluice", token: home.Token, http: &http.Client{
		Transport:     &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Info describes the server.
func (c *Client) Info(ctx context.Context) (Info, error) { return get[Info](ctx, c, "/server") }

// Stop makes the server refuse new work and begin to stop.
func (c *Client) Stop(ctx context.Context) error {
	_, err := post[Info](ctx, c, "/server/stop", struct{}{})
	return err
}

// Reload makes the server read its operator's file again.
func (c *Client) Reload(ctx context.Context) (Info, error) {
	return post[Info](ctx, c, "/server/reload", struct{}{})
}

// Expire removes what is older than the operator's file at path allows.
func (c *Client) Expire(ctx context.Context, path string) (control.Expired, error) {
	return post[control.Expired](ctx, c, "/expire", path)
}

// Start starts a task.
func (c *Client) Start(ctx context.Context, request control.Request) (control.Started, error) {
	return post[control.Started](ctx, c, "/tasks", request)
}

// List lists tasks, newest first.
func (c *Client) List(ctx context.Context, filter control.Filter) ([]task.State, error) {
	query := url.Values{"limit": {strconv.Itoa(filter.Limit)}}
	for name, value := range map[string]string{"before": filter.Before,
		"repo": filter.Repo, "task": filter.Name, "requester": filter.Requester, "trigger": filter.Trigger} {
		if value != "" {
			query.Set(name, value)
		}
	}
	for _, status := range filter.Status {
		query.Add("status", string(status))
	}
	return get[[]task.State](ctx, c, "/tasks?"+query.Encode())
}

// Get returns a task's state.
func (c *Client) Get(ctx context.Context, id string) (task.State, error) {
	return get[task.State](ctx, c, taskPath(id))
}

// History returns a task's story.
func (c *Client) History(ctx context.Context, id string) (control.Story, error) {
	return get[control.Story](ctx, c, taskPath(id)+"/history")
}

// Verify checks a task's journal.
func (c *Client) Verify(ctx context.Context, id string) (control.Verification, error) {
	return get[control.Verification](ctx, c, taskPath(id)+"/verify")
}

// Suggest returns the narrowest scope that a finished task needed.
func (c *Client) Suggest(ctx context.Context, id string) (control.Suggestion, error) {
	return get[control.Suggestion](ctx, c, taskPath(id)+"/suggestion")
}

// Diff opens a task's change.
func (c *Client) Diff(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.send(ctx, http.MethodGet, taskPath(id)+"/diff", nil)
}

// Cancel asks a task to stop.
func (c *Client) Cancel(ctx context.Context, id string) error {
	_, err := post[struct{}](ctx, c, taskPath(id)+"/cancel", struct{}{})
	return err
}

// Approvals lists the asks that wait.
func (c *Client) Approvals(ctx context.Context) ([]task.Ask, error) {
	return get[[]task.Ask](ctx, c, "/approvals")
}

// Approval returns an ask that waits.
func (c *Client) Approval(ctx context.Context, id string) (task.Ask, error) {
	return get[task.Ask](ctx, c, askPath(id))
}

// Card is control.Control.Card.
func (c *Client) Card(ctx context.Context, id string) (approval.Card, error) {
	return get[approval.Card](ctx, c, askPath(id)+"/card")
}

// Headers opens an ask's headers.
func (c *Client) Headers(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.send(ctx, http.MethodGet, askPath(id)+"/headers", nil)
}

// Body opens an ask's body.
func (c *Client) Body(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.send(ctx, http.MethodGet, askPath(id)+"/body", nil)
}

// Decide answers an ask.
func (c *Client) Decide(ctx context.Context, id string, answer control.Answer) (control.Decided, error) {
	return post[control.Decided](ctx, c, askPath(id)+"/decision", answer)
}

// Follow calls each for every update, and returns nil after the last one.
func (c *Client) Follow(ctx context.Context, id string, watch control.Watch, each func(control.Update) error) error {
	query := url.Values{"offset": {strconv.FormatInt(watch.Offset, 10)}}
	if watch.NoLog {
		query.Set("nolog", "")
	}
	if watch.Once {
		query.Set("once", "")
	}
	body, err := c.send(ctx, http.MethodGet, taskPath(id)+"/follow?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		var f frame
		if err := lines.Decode(&f); err != nil {
			return broken(ctx, err)
		}
		if f.Failure != nil {
			return f.Failure
		}
		if err := each(f.Update); err != nil || f.End {
			return err
		}
	}
}

// UI returns a URL that opens the Temporal UI once, at a task or, for "", at the
// list. A background server stays up until hold is closed, and reading hold ends
// when the server stops.
func (c *Client) UI(ctx context.Context, id string) (address string, hold io.ReadCloser, err error) {
	body, err := c.send(ctx, http.MethodPost, "/ui?task="+url.QueryEscape(id), nil)
	if err != nil {
		return "", nil, err
	}
	var reply uiReply
	if err := json.NewDecoder(body).Decode(&reply); err != nil {
		return "", nil, errors.Join(broken(ctx, err), body.Close())
	}
	return reply.URL, body, nil
}

func taskPath(id string) string { return "/tasks/" + url.PathEscape(id) }
func askPath(id string) string  { return "/approvals/" + url.PathEscape(id) }

func get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return call[T](ctx, c, http.MethodGet, path, nil)
}

func post[T, In any](ctx context.Context, c *Client, path string, in In) (T, error) {
	body, err := json.Marshal(in)
	if err != nil {
		var zero T
		return zero, err
	}
	return call[T](ctx, c, http.MethodPost, path, body)
}

func call[T any](ctx context.Context, c *Client, method, path string, body []byte) (T, error) {
	var value T
	reply, err := c.send(ctx, method, path, body)
	if err != nil {
		return value, err
	}
	defer reply.Close()
	if err := json.NewDecoder(reply).Decode(&value); err != nil {
		return value, broken(ctx, err)
	}
	return value, nil
}

func (c *Client) send(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	if len(body) > maxBody {
		return nil, control.Errorf(control.Invalid, "the request is over the limit of %d MiB", maxBody>>20)
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+"/v1"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token())
	request.Header.Set("Content-Type", "application/json")
	reply, err := c.http.Do(request)
	if refusal, ok := errors.AsType[*control.Error](err); ok && ctx.Err() == nil {
		return nil, refusal
	}
	if err != nil {
		return nil, broken(ctx, errors.Unwrap(err))
	}
	if reply.StatusCode == http.StatusOK {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	var refusal control.Error
	if json.NewDecoder(io.LimitReader(reply.Body, maxBody)).Decode(&refusal) != nil || refusal.Message == "" {
		if reply.StatusCode >= http.StatusBadGateway { // a proxy says so while the server restarts
			return nil, fmt.Errorf("%w: a proxy answered %s", ErrBroken, reply.Status)
		}
		return nil, fmt.Errorf("the server answered %s", reply.Status)
	}
	return nil, &refusal
}

func broken(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", ErrBroken, err)
}
