// Package command is `sluice` inside a sandbox: a client of the tools that the host
// offers, as a command for each and as an MCP server. It knows no tool itself, and
// the host relies on it for nothing.
package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

// Exit codes, as on the host.
const (
	exitFailed = 1
	exitUsage  = 2
)

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	// A transport of its own heeds no proxy setting.
	h := host{client: &http.Client{Transport: new(http.Transport)}, url: "http://" + wire.ToolsHost}
	return command{host: h, in: os.Stdin, out: os.Stdout, errs: os.Stderr}.run(context.Background(), args)
}

type command struct {
	host      host
	in        io.Reader
	out, errs io.Writer
	json      bool
}

type usageError string

func (e usageError) Error() string { return string(e) }

func (c command) run(ctx context.Context, args []string) int {
	if i := flagIndex(args, "--json"); i >= 0 {
		c.json, args = true, slices.Delete(slices.Clone(args), i, i+1)
	}
	got, err := c.dispatch(ctx, args)
	if err != nil {
		got = result{Failed: true, Text: err.Error()}
	}
	switch text := strings.TrimSuffix(got.Text, "\n"); {
	case got == result{}:
	case c.json:
		_ = json.NewEncoder(c.out).Encode(got) // there is nobody else to tell
	case got.Failed:
		fmt.Fprintln(c.errs, "sluice:", text)
	default:
		fmt.Fprintln(c.out, text)
	}
	switch {
	case errors.As(err, new(usageError)):
		return exitUsage
	case got.Failed:
		return exitFailed
	}
	return 0
}

// flagIndex finds a flag before any "--", or returns -1.
func flagIndex(args []string, flags ...string) int {
	i := slices.IndexFunc(args, func(arg string) bool { return arg == "--" || slices.Contains(flags, arg) })
	if i >= 0 && args[i] == "--" {
		return -1
	}
	return i
}

func (c command) dispatch(ctx context.Context, args []string) (result, error) {
	if len(args) == 0 {
		args = []string{"help"}
	}
	name, args := args[0], args[1:]
	switch name {
	case "mcp":
		if len(args) > 0 {
			return result{}, c.serve(ctx, strings.Join(args, " "))
		}
		return result{}, serveMCP(ctx, c.host, c.in, c.out)
	case "tool":
		if len(args) == 0 || len(args) > 2 {
			return result{}, usageError("write `sluice tool NAME JSON`, with - for JSON on standard input")
		}
		arguments, err := c.value(strings.Join(args[1:], ""))
		if err != nil {
			return result{}, err
		}
		return c.callAnywhere(ctx, args[0], []byte(arguments))
	case "tools":
		if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
			return result{}, c.listServer(ctx, strings.Join(args, " "))
		}
	}
	tools, err := c.host.list(ctx)
	switch {
	case err != nil:
		return result{}, err
	case name == "tools" && c.json:
		return result{}, json.NewEncoder(c.out).Encode(tools)
	case slices.Contains([]string{"tools", "help", "--help", "-h"}, name):
		return result{Text: overview(tools)}, nil
	}
	i := slices.IndexFunc(tools, func(tool wire.Tool) bool { return tool.Name == name || commandName(tool) == name })
	if i < 0 {
		return result{}, usageError(fmt.Sprintf("there is no command %q in a sandbox; `sluice help` lists those that there are", name))
	}
	form := formOf(tools[i])
	if flagIndex(args, "--help", "-h") >= 0 {
		return result{Text: form.help()}, nil
	}
	arguments, err := form.parse(args, c.value)
	if err != nil {
		return result{}, usageError(fmt.Sprintf("%v; write `%s`", err, form.usage()))
	}
	return c.host.call(ctx, tools[i].Name, arguments), nil
}

// value reads standard input in place of "-".
func (c command) value(word string) (string, error) {
	if word != "-" {
		return word, nil
	}
	text, err := io.ReadAll(io.LimitReader(c.in, wire.MaxArguments+1))
	return string(text), err
}

// commandName is "ask-human" for ask_human, and "scope" for show_scope.
func commandName(tool wire.Tool) string {
	return dashed(cmp.Or(strings.TrimPrefix(tool.Name, "show_"), tool.Name))
}

func dashed(name string) string { return strings.ReplaceAll(name, "_", "-") }

func overview(tools []wire.Tool) string {
	var b strings.Builder
	b.WriteString("In a sandbox, sluice reaches the tools that the host offers.\n\n")
	for _, tool := range tools {
		summary, _, _ := strings.Cut(tool.Description, ". ")
		fmt.Fprintf(&b, "  %s\n      %s.\n", formOf(tool).usage(), strings.TrimSuffix(summary, "."))
	}
	b.WriteString("  sluice tool NAME JSON\n      Call a tool with a JSON object.\n  sluice mcp\n      Offer the tools as an MCP server on standard input and output.\n")
	b.WriteString("  sluice mcp SERVER, sluice tools SERVER, sluice tool SERVER/NAME JSON\n      The same for one of the task's MCP servers.\n")
	return b.String() + "\nA value of - is read from standard input. Each command takes --json, and a tool's takes --help."
}
