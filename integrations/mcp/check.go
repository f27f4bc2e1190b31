package mcp

import (
	"fmt"
	"net/http"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/taskfile"
	"github.com/sluice-run/sluice/policy"
)

// Check returns an error unless the operator's file lets a task use its remote servers.
// The task chooses their names, so the ceiling must also allow their addresses.
func Check(file *taskfile.File, cfg *config.Config) error {
	for _, s := range file.MCP {
		if !s.Remote() {
			continue
		}
		if cfg.Ceiling != nil {
			post, _ := policy.HTTP(http.MethodPost, s.URL) // the zero action is denied
			if policy.New(policy.Scope{Otherwise: new(policy.Allow)}).Narrow("operator", *cfg.Ceiling).Judge(post).Effect != policy.Allow {
				return fmt.Errorf("the operator's ceiling does not allow the MCP server %s; it takes the rule \"http: %s\"", s.Name, post)
			}
		}
		switch credential, defined := cfg.Credentials[s.Credential]; {
		case !defined: // whoever checks the task's credentials says so
		case !credential.IsFor(s.URL):
			return fmt.Errorf("the credential %s is not for the MCP server %s; the operator can add %s to its `for` in sluice.yml", s.Credential, s.Name, s.URL)
		case credential.MCP != "" && credential.MCP != s.Name:
			return fmt.Errorf("the credential %s is only for an MCP server that is named %s; rename %s", s.Credential, credential.MCP, s.Name)
		}
	}
	return nil
}
