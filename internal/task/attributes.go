package task

import (
	"cmp"
	"net/url"
	"strings"
	"unicode"
)

// The search attributes of a task's workflow. Each is a keyword.
const (
	AttributeRepository = "SluiceRepository"
	AttributeTask       = "SluiceTask"
	AttributeRequester  = "SluiceRequester"
	AttributeTrigger    = "SluiceTrigger"
	AttributeStatus     = "SluiceStatus"
)

// TriggerCLI stands in a search for the tasks that have no trigger.
const TriggerCLI TriggerKind = "cli"

// maxKeyword is what Temporal's SQL stores hold of a keyword.
const maxKeyword = 255

// AttributeNames lists the search attributes. The embedded database gives them
// their columns in this order, so a new one goes last, and needs a migration there.
func AttributeNames() []string {
	return []string{AttributeRepository, AttributeTask, AttributeRequester, AttributeTrigger, AttributeStatus}
}

// Attributes returns the value of each search attribute.
func (s State) Attributes() map[string]string {
	return map[string]string{
		AttributeRepository: Keyword(RepoName(s.Repo)),
		AttributeTask:       Keyword(s.Name),
		AttributeRequester:  Keyword(s.Requester),
		AttributeTrigger:    Keyword(string(cmp.Or(s.Trigger, TriggerCLI))),
		AttributeStatus:     string(s.Status),
	}
}

// Keyword returns text as a search attribute holds it.
func Keyword(text string) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text)
	return strings.ToValidUTF8(text[:min(len(text), maxKeyword)], "")
}

// RepoName returns the name by which people look for a repository: "acme/web" for
// any spelling of its URL, and the path of one on this machine.
func RepoName(location string) string {
	if strings.HasPrefix(location, "/") {
		return location
	}
	if u, err := url.Parse(location); err == nil && u.Host != "" {
		location = u.Path
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(location, "/"), ".git"))
}
