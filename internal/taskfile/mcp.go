package taskfile

import (
	"regexp"
	"slices"

	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/internal/yamlfile/schema"
	"github.com/sluice-run/sluice/policy"
)

const maxServers = 16

// MCPServer offers tools to the steps. It has either Run or URL.
type MCPServer struct {
	Name string
	// Run is a script that serves on its standard input and output, in the sandbox.
	Run string
	Env map[string]string
	// URL is that of a remote server, and Credential names the one that the gate adds for it.
	URL        policy.URL
	Credential string
	// Pin is the digest of the tools that need no approval, or empty.
	Pin string
}

// Remote reports whether the server is outside the sandbox.
func (s MCPServer) Remote() bool { return s.URL != policy.URL{} }

// RemoteServers names the MCP servers whose calls the gate judges.
func (f *File) RemoteServers() (names []string) {
	for _, s := range f.MCP {
		if s.Remote() {
			names = append(names, s.Name)
		}
	}
	return names
}

var digestText = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func (f *File) readMCP(n yamlfile.Node) {
	if n.IsList() {
		n.Failf(`each server goes under its name; write "mcp: {tracker: {url: URL}}"`)
		return
	}
	entries := n.Entries()
	if len(entries) > maxServers {
		n.Failf("the task has more than %d MCP servers; keep those that it needs", maxServers)
		return
	}
	for _, entry := range entries {
		if !serviceName.MatchString(entry.Name) || entry.Name == "sluice" {
			entry.Key.Failf("%.50q cannot be an MCP server's name; use up to 40 lower-case letters, digits and inner hyphens, starting with a letter, and not sluice", entry.Name)
		}
		s := readServer(entry)
		// The same tools under a second name would be out of reach of the first name's rules.
		if i := slices.IndexFunc(f.MCP, func(o MCPServer) bool { return s.Remote() && o.URL == s.URL && o.Credential == s.Credential }); i >= 0 {
			entry.Key.Failf("the server %s has the same URL and credential; keep one", f.MCP[i].Name)
		}
		f.MCP = append(f.MCP, s)
	}
}

func readServer(entry yamlfile.Entry) MCPServer {
	s := MCPServer{Name: entry.Name}
	keys := entry.Value.Fields(yamlfile.Fields{
		"run": func(n yamlfile.Node) {
			if _, ok := n.Word(); ok {
				s.Run, _ = n.TextUpTo(maxWord)
			}
		},
		"env": func(n yamlfile.Node) { s.Env = readEnv(n) },
		"url": func(n yamlfile.Node) {
			var err error
			if text, ok := n.Word(); ok {
				if s.URL, err = policy.ParseURL(text); err != nil {
					n.Failf("%v", err)
				}
			}
		},
		"credential": func(n yamlfile.Node) { s.Credential, _ = schema.CredentialNames{}.Add(n) },
		"pin":        func(n yamlfile.Node) { s.Pin = readDigest(n) },
	})
	switch {
	case keys["run"] == keys["url"]:
		entry.Key.Failf(`a server needs one of "run" and "url"; write "run: COMMAND" for one in the sandbox, or "url: URL" for a remote one`)
	case keys["run"] && keys["credential"]:
		entry.Key.Failf(`no credential enters the sandbox; name it under "credentials", and the gate adds it to the server's requests`)
	case keys["url"] && keys["env"]:
		entry.Key.Failf(`a remote server has no use for "env"; remove it`)
	}
	return s
}

func readDigest(n yamlfile.Node) string {
	text, ok := n.Word()
	if ok && !digestText.MatchString(text) {
		n.Failf("%s is not a digest; write sha256: and then 64 hexadecimal digits in lower case", n.Name())
	}
	return text
}

// holdServersCredentials has the task hold those that its servers name.
func (f *File) holdServersCredentials() {
	for _, s := range f.MCP {
		if s.Credential != "" && !slices.Contains(f.Credentials, s.Credential) {
			f.Credentials = append(f.Credentials, s.Credential)
		}
	}
}
