package command

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/sluice-run/sluice/internal/wire"
)

// The MCP SDK would double this program, which is in every sandbox's memory, and a
// server with nothing but tools needs little of it.

// revisions of MCP that differ in nothing that this server uses, the latest first.
var revisions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

const (
	// maxMessage leaves room to answer a call whose arguments are too large.
	maxMessage = 16 * wire.MaxArguments
	// heartbeat keeps a client from taking a long call for a dead one.
	heartbeat = 20 * time.Second
)

// JSON-RPC's error codes.
const (
	codeParse    = -32700
	codeNoMethod = -32601
	codeInternal = -32603
)

type request struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Revision  string          `json:"protocolVersion"`
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
		Cancelled json.RawMessage `json:"requestId"`
		Meta      struct {
			Progress json.RawMessage `json:"progressToken"`
		} `json:"_meta"`
	} `json:"params"`
}

type object map[string]any

type server struct {
	host host

	mu  sync.Mutex
	out *json.Encoder
	// calls ends each that is under way, by its ID.
	calls map[string]context.CancelFunc
}

// serveMCP answers until in ends, and then finishes the calls that are under way.
func serveMCP(ctx context.Context, h host, in io.Reader, out io.Writer) error {
	s := &server{host: h, out: json.NewEncoder(out), calls: map[string]context.CancelFunc{}}
	var working sync.WaitGroup
	defer working.Wait()
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		var r request
		switch err := json.Unmarshal(lines.Bytes(), &r); {
		case len(bytes.TrimSpace(lines.Bytes())) == 0:
		case err != nil:
			s.fail(r, codeParse, "the line is not a JSON-RPC request: "+err.Error())
		case r.Method == "notifications/cancelled":
			s.end(r.Params.Cancelled)
		case r.Method != "" && r.ID != nil:
			call := s.begin(ctx, r.ID)
			working.Go(func() {
				defer s.end(r.ID)
				s.answer(call, r)
			})
		}
	}
	return lines.Err()
}

func (s *server) begin(ctx context.Context, id json.RawMessage) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, s.calls[string(id)] = context.WithCancel(ctx)
	return ctx
}

func (s *server) end(id json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.calls[string(id)]; cancel != nil {
		cancel()
		delete(s.calls, string(id))
	}
}

func (s *server) answer(ctx context.Context, r request) {
	result := object{}
	switch r.Method {
	case "ping":
	case "initialize":
		result = object{
			"protocolVersion": revisions[max(0, slices.Index(revisions, r.Params.Revision))],
			"capabilities":    object{"tools": object{}}, "serverInfo": object{"name": "sluice", "version": "1"},
		}
		if s.host.instructions != "" {
			result["instructions"] = s.host.instructions
		}
	case "tools/list":
		tools, err := s.host.listing(ctx)
		if err != nil {
			s.fail(r, codeInternal, err.Error())
			return
		}
		result["tools"] = tools
	case "tools/call":
		result = s.host.callResult(s.call(ctx, r))
	default:
		s.fail(r, codeNoMethod, "this server has only tools")
		return
	}
	if ctx.Err() == nil {
		s.send(object{"id": r.ID, "result": result})
	}
}

func (s *server) call(ctx context.Context, r request) result {
	done := make(chan result)
	go func() { done <- s.host.call(ctx, r.Params.Name, r.Params.Arguments) }()
	for beats := 1; ; beats++ {
		select {
		case got := <-done:
			return got
		case <-time.After(heartbeat):
			if token := r.Params.Meta.Progress; token != nil {
				s.send(object{"method": "notifications/progress", "params": object{"progressToken": token, "progress": beats}})
			}
		}
	}
}

func (s *server) fail(r request, code int, message string) {
	s.send(object{"id": r.ID, "error": object{"code": code, "message": message}})
}

func (s *server) send(message object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	message["jsonrpc"] = "2.0"
	_ = s.out.Encode(message) // a client that has gone closes the input too
}
