package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/task"
)

const (
	maxMessage = 8 << 20
	// maxQuestions is how many requests a server may make while it owes one answer.
	maxQuestions = 16
	// maxResumes is how often it may end a stream before that answer.
	maxResumes = 1000

	codeNoMethod = -32601
)

// message is any of JSON-RPC's.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *fault          `json:"error,omitempty"`
}

type fault struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// rejection is a server's no.
type rejection struct{ text string }

func (r rejection) Error() string { return r.text }

var errTooLarge = fmt.Errorf("it sent a message of more than %d MiB", maxMessage>>20)

// awaiting is a request that has no answer yet.
type awaiting struct {
	*Client
	in        Session
	id        string
	questions int
	// lastEvent and pause say where and when a stream that ends early goes on.
	lastEvent string
	pause     time.Duration
}

// await returns the result of the request that got a reply. Nothing else that the
// server sends goes any further.
func (c *Client) await(ctx context.Context, s Session, id string, reply *http.Response) (json.RawMessage, error) {
	a := &awaiting{Client: c, in: s, id: id, pause: time.Second}
	result, err := a.read(ctx, reply)
	for resumes := 0; result == nil && err == nil; resumes++ {
		if a.lastEvent == "" || resumes == maxResumes {
			return nil, errors.New("its reply ended without an answer")
		}
		result, err = a.resume(ctx)
	}
	return result, err
}

func (a *awaiting) resume(ctx context.Context) (json.RawMessage, error) {
	select {
	case <-time.After(a.pause):
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	header := a.in.header()
	header.Set("Last-Event-Id", a.lastEvent)
	reply, err := a.Errand.Do(ctx, http.MethodGet, a.URL, header, nil)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	return a.read(ctx, reply)
}

// read returns nothing if the reply has no answer.
func (a *awaiting) read(ctx context.Context, reply *http.Response) (json.RawMessage, error) {
	kind, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	if reply.StatusCode == http.StatusOK && kind == "text/event-stream" {
		return a.readEvents(ctx, reply.Body)
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxMessage+1))
	switch {
	case err != nil:
		return nil, err
	case len(body) > maxMessage:
		return nil, errTooLarge
	case reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		return nil, task.Permanent(fmt.Errorf("it answered %d; check the server's `credential`", reply.StatusCode))
	case reply.StatusCode/100 == 3:
		return nil, task.Permanent(fmt.Errorf("it redirects to %s, and the gate follows no redirect; correct the server's `url`", reply.Header.Get("Location")))
	case reply.StatusCode != http.StatusOK:
		return nil, rejection{strings.TrimSuffix(fmt.Sprintf("it answered %d: %s", reply.StatusCode, bytes.TrimSpace(body)), ": ")}
	}
	return a.take(ctx, body)
}

func (a *awaiting) readEvents(ctx context.Context, stream io.Reader) (json.RawMessage, error) {
	var data []byte
	var id string
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if data = append(append(data, value...), '\n'); len(data) > maxMessage {
				return nil, errTooLarge
			}
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseInt(string(value), 10, 32); err == nil {
				a.pause = max(time.Duration(ms), 50) * time.Millisecond
			}
		}
		if len(lines.Bytes()) > 0 {
			continue
		}
		if a.lastEvent = cmp.Or(id, a.lastEvent); len(bytes.TrimSpace(data)) > 0 {
			if result, err := a.take(ctx, data); result != nil || err != nil {
				return result, err
			}
		}
		data = nil
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, errTooLarge
	}
	return nil, lines.Err()
}

// take returns nothing for a message that is not the answer.
func (a *awaiting) take(ctx context.Context, text []byte) (json.RawMessage, error) {
	var m message
	if err := json.Unmarshal(text, &m); err != nil {
		return nil, errors.New("its reply is not one JSON-RPC message; check that its `url` is that of a streamable HTTP server")
	}
	switch {
	case m.Method != "" && m.ID != nil:
		return nil, a.turnAway(ctx, m)
	case m.Method != "" || string(m.ID) != string(encode(a.id)) && (m.Error == nil || m.ID != nil && string(m.ID) != "null"):
		return nil, nil
	case m.Error != nil:
		return nil, rejection{fmt.Sprintf("it answered with error %d: %s", m.Error.Code, m.Error.Message)}
	}
	return m.Result, nil
}

// turnAway answers a request of the server's, such as for a model's or a person's words.
func (a *awaiting) turnAway(ctx context.Context, m message) error {
	if m.Method == "ping" {
		return a.tell(ctx, a.in.header(), encode(message{Version: "2.0", ID: m.ID, Result: encode(params{})}))
	}
	if a.questions++; a.questions > maxQuestions {
		return fmt.Errorf("it made more than %d requests of its own", maxQuestions)
	}
	if err := a.Decline(a.show(errors.New(m.Method))); err != nil {
		return err
	}
	return a.tell(ctx, a.in.header(), encode(message{Version: "2.0", ID: m.ID, Error: &fault{codeNoMethod, "this client only calls tools"}}))
}
