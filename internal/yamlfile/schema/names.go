package schema

import (
	"regexp"
	"strings"

	"github.com/sluice-run/sluice/internal/yamlfile"
)

var (
	variableName   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,255}$`)
	credentialName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,63}$`)
)

// IsVariable reports whether a shell can use name for an environment variable.
func IsVariable(name string) bool { return variableName.MatchString(name) }

// CredentialNames reads the names of one file's credentials. No two of them
// may give the same SLUICE_CREDENTIAL_NAME variable.
type CredentialNames map[string]string

// Add reads one more name.
func (seen CredentialNames) Add(n yamlfile.Node) (string, bool) {
	name, ok := n.Word()
	if !ok {
		return "", false
	}
	variable := strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	switch earlier := seen[variable]; {
	case !credentialName.MatchString(name):
		// Not quoted, since it may be the secret itself.
		n.Failf("this is not a credential's name; use up to 64 lower-case letters, digits, - and _, starting with a letter")
	case name == "github" || strings.HasPrefix(variable, "GITHUB_"):
		n.Failf("github and names that start with github- or github_ are reserved for Sluice's own credentials; choose another name")
	case earlier == name:
		n.Failf("the credential %q is named twice; keep one", name)
	case earlier != "":
		n.Failf("%q and %q would both be SLUICE_CREDENTIAL_%s; rename one", earlier, name, variable)
	default:
		seen[variable] = name
		return name, true
	}
	return "", false
}
