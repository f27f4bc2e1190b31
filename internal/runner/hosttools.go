package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/arguments"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/policy"
)

// maxAsking bounds the arguments of a tool that only asks. A longest question fits, however it is escaped.
const maxAsking = 64 << 10

// hostTool is something that a step can have the host do, through the MCP server
// or the command in its sandbox.
type hostTool struct {
	// The first sentence of description goes in an agent's prompt too.
	name, description string
	// schema is the JSON Schema of its arguments. The command takes those that are
	// required as plain words, in their order there.
	schema string
	// actions, unless nil, names a call for the policy, which may ask or deny.
	actions func(body []byte) []policy.Action
	// onlyAsks says that the tool does nothing but ask a person. A rule can deny a call of
	// it, and one that asks adds nothing.
	onlyAsks bool
	// run has the contract of gate.Serve. The caller reads a toolFailure as the result.
	run func(context.Context, toolCall) (string, error)
}

// hostTools lists what a step is offered.
func (c *setting) hostTools(step int) []hostTool {
	if c.file.Steps[step].Setup {
		return nil // other tasks get what setup leaves, so it must not depend on this one
	}
	return slices.Concat(
		c.moduleTools(),
		c.askingTools(),
		c.delegateTools(),
	)
}

// toolCall is one call of a hostTool.
type toolCall struct {
	exchange uint64
	step     int
	policy   policy.Policy
	// arguments is a JSON object.
	arguments []byte
	// header is the reply's.
	header http.Header
}

// toolFailure tells the caller of a tool why there is no result.
type toolFailure string

func (f toolFailure) Error() string { return string(f) }

// decode reads the arguments into a struct, and refuses any that it lacks.
func (call toolCall) decode(into any) error {
	decoder := json.NewDecoder(bytes.NewReader(call.arguments))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return toolFailure(fmt.Sprintf("the arguments do not fit the tool's schema: %.200s", strings.TrimPrefix(err.Error(), "json: ")))
	}
	return nil
}

// toolbox is a step's host tools, as a protocol in the gate.
type toolbox struct {
	tools  []hostTool
	step   int
	policy policy.Policy
}

func (t toolbox) Claim(method string, u policy.URL) gate.Claim {
	if u.Host() != wire.ToolsHost {
		return gate.Claim{}
	}
	name, isCall := strings.CutPrefix(u.Path(), wire.ToolsPath+"/")
	index := slices.IndexFunc(t.tools, func(tool hostTool) bool { return tool.name == name })
	switch {
	case method == http.MethodGet && u.Path() == wire.ToolsPath:
		return gate.Claim{Reading: &gate.Reading{Serve: t.list}}
	case method != http.MethodPost || !isCall || index < 0:
		return gate.Claim{Refusal: "this step has no such tool; `sluice tools` lists those that it has"}
	}
	return gate.Claim{MaxBody: wire.MaxArguments, Read: func(_ http.Header, body []byte) gate.Reading { return t.read(t.tools[index], body) }}
}

func (t toolbox) list(context.Context, uint64, http.Header) (int, string, error) {
	listed := []wire.Tool{}
	for _, tool := range t.tools {
		listed = append(listed, wire.Tool{Name: tool.name, Description: tool.description, Schema: json.RawMessage(tool.schema)})
	}
	text, err := json.Marshal(listed)
	return http.StatusOK, string(text), err
}

func (t toolbox) read(tool hostTool, body []byte) gate.Reading {
	if tool.onlyAsks && len(body) > maxAsking {
		return gate.Reading{Refusal: fmt.Sprintf("the arguments have %d bytes, and the limit is %d KiB; make them shorter", len(body), maxAsking>>10)}
	}
	if err := arguments.Check(body, json.RawMessage(tool.schema)); err != nil {
		return gate.Reading{Refusal: err.Error()}
	}
	if tool.onlyAsks {
		if verdict := t.policy.Judge(policy.MCPTool(wire.ToolsServer, tool.name, string(body))); verdict.Effect == policy.Deny {
			return gate.Reading{Refusal: verdict.Reason}
		}
	}
	reading := gate.Reading{Serve: func(ctx context.Context, exchange uint64, header http.Header) (int, string, error) {
		text, err := tool.run(ctx, toolCall{exchange: exchange, step: t.step, policy: t.policy, arguments: body, header: header})
		if failure, ok := errors.AsType[toolFailure](err); ok {
			return http.StatusUnprocessableEntity, string(failure), nil
		}
		return http.StatusOK, text, err
	}}
	if tool.actions != nil {
		reading.Actions = tool.actions(body)
	}
	return reading
}
