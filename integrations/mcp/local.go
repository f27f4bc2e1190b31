package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/internal/wire"
)

// EnvironmentVariable may name a file of `export -p` with the step's variables, since
// some agents pass few of their own on to a server.
const EnvironmentVariable = "SLUICE_ENVIRONMENT"

// script starts a server in the sandbox.
func script(s taskfile.MCPServer) string {
	text := fmt.Sprintf("[ -z \"$%s\" ] || . \"$%[1]s\"\ncd %s\n", EnvironmentVariable, wire.Workspace)
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		text += fmt.Sprintf("export %s='%s'\n", name, strings.ReplaceAll(s.Env[name], "'", `'\''`))
	}
	return text + s.Run
}

// Vet returns once a listing of a server in the sandbox is trusted. It may wait for a
// person, and its error may be a gate.Refusal. The listing is only the guest's word.
type Vet func(context.Context, taskfile.MCPServer, Listing) error

func (p Protocol) readReport(s taskfile.MCPServer, body []byte) gate.Reading {
	return gate.Reading{Serve: func(ctx context.Context, _ uint64, _ http.Header) (int, string, error) {
		select {
		case p.slots <- struct{}{}:
			defer func() { <-p.slots }()
		case <-ctx.Done():
			return 0, "", context.Cause(ctx)
		}
		listing, err := reported(body)
		if err != nil {
			return http.StatusUnprocessableEntity, fmt.Sprintf("the tools of the MCP server %s cannot be pinned: %.300s", s.Name, err), nil
		}
		err = p.vet(ctx, s, listing)
		if refusal, refused := errors.AsType[gate.Refusal](err); refused {
			return http.StatusForbidden, string(refusal), nil
		}
		return http.StatusOK, string(listing.JSON()), err
	}}
}

// reported reads a listing from the guest, whose JSON is that of a wire.MCPServer too.
func reported(body []byte) (Listing, error) {
	l, err := ParseListing(body)
	if err != nil {
		return l, err
	}
	if len(l.Tools) > maxTools {
		return l, errListingSize
	}
	return newListing(l.Instructions, l.Tools, func(text string) string { return text })
}
