package dialect

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/sluice-run/sluice/internal/config"
)

// Route is one of the things that a key may be used for. A reply that is held keeps
// its number, so a new one goes last.
type Route int

const (
	list Route = iota
	messages
	messagesCount
	responses
	chat
	geminiGenerate
	geminiCount
)

// Billed reports whether a call uses tokens.
func (r Route) Billed() bool { return r != list && r != messagesCount && r != geminiCount }

const name = `[A-Za-z0-9][A-Za-z0-9._-]{0,127}`

// routes match the guest's path. The first group is what follows the base URL,
// and the second a model.
var routes = []struct {
	api, method string
	path        *regexp.Regexp
	route       Route
}{
	{config.APIAnthropic, http.MethodPost, regexp.MustCompile(`^(/v1/messages)$`), messages},
	{config.APIAnthropic, http.MethodPost, regexp.MustCompile(`^(/v1/messages/count_tokens)$`), messagesCount},
	{config.APIAnthropic, http.MethodGet, regexp.MustCompile(`^(/v1/models(?:/` + name + `)?)$`), list},
	{config.APIOpenAI, http.MethodPost, regexp.MustCompile(`^(?:/v1)?(/responses)$`), responses},
	{config.APIOpenAI, http.MethodPost, regexp.MustCompile(`^(?:/v1)?(/chat/completions)$`), chat},
	{config.APIOpenAI, http.MethodGet, regexp.MustCompile(`^(?:/v1)?(/models(?:/` + name + `)?)$`), list},
	{config.APIGemini, http.MethodPost, regexp.MustCompile(`^(/v1(?:alpha|beta)?/models/(` + name + `):(?:generateContent|streamGenerateContent))$`), geminiGenerate},
	{config.APIGemini, http.MethodPost, regexp.MustCompile(`^(/v1(?:alpha|beta)?/models/(` + name + `):countTokens)$`), geminiCount},
	{config.APIGemini, http.MethodGet, regexp.MustCompile(`^(/v1(?:alpha|beta)?/models(?:/` + name + `)?)$`), list},
}

// parameters are those of a query that are passed on. Google's servers would read
// any other as a field of the body, or as a key.
var parameters = regexp.MustCompile(`^(?:beta=true|alt=(?:sse|json)|(?:limit|after_id|before_id|pageSize|pageToken|client_version)=[\w.%=-]*)$`)

// Find returns a request's route, what follows the base URL, and the model if the
// path names one.
func Find(api, method, path, query string) (route Route, target, model string, ok bool) {
	for _, r := range routes {
		match := r.path.FindStringSubmatch(path)
		if r.api != api || r.method != method || match == nil {
			continue
		}
		target, mark := match[1], "?"
		for parameter := range strings.SplitSeq(query, "&") {
			if parameters.MatchString(parameter) {
				target, mark = target+mark+parameter, "&"
			}
		}
		return r.route, target, append(match, "")[2], true
	}
	return 0, "", "", false
}
