package call

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/policy"
)

// Request is a call as the guest made it.
type Request struct {
	Endpoint
	// Account owns the resources that a call names without one.
	Account string
	Method  string
	URL     policy.URL
	Header  http.Header
	// Body is needed only if ReadsBody says so.
	Body []byte
}

// Call is a request that has been named. It must be sent as it is spelt here,
// which leaves a server no other way to read it.
type Call struct {
	// Actions is never empty.
	Actions []policy.Action
	// Path and Query are escaped.
	Path, Query string
	Header      http.Header
}

const (
	anything = "*"
	unknown  = "?"
)

var errTwoOperations = errors.New("the request names more than one operation")

// ReadsBody reports whether a call cannot be named from its head.
func (r Request) ReadsBody() bool {
	if r.Service != "s3" {
		return true
	}
	query, _ := url.ParseQuery(r.URL.Query()) // Name reports it
	return query.Has("delete")
}

// Name says what a request does. Its error is a reason to refuse it.
func Name(r Request) (Call, error) {
	query, err := parameters(r.URL.Query())
	if err != nil {
		return Call{}, err
	}
	for name := range query {
		if strings.HasPrefix(strings.ToLower(name), "x-amz-") {
			return Call{}, fmt.Errorf("the parameter %.60q would be read as a header; send it as one", name)
		}
	}
	for name, values := range r.Header {
		steers := strings.HasPrefix(strings.ReplaceAll(name, "_", "-"), "X-Amz-") || strings.HasPrefix(strings.ToLower(name), "x_amz") || name == "Content-Type"
		if steers && !strings.HasPrefix(name, "X-Amz-Meta-") && (len(values) != 1 || strings.Contains(name, "_")) {
			return Call{}, fmt.Errorf("the header %.60q is given twice, or with an underscore", name)
		}
	}
	c := Call{Path: r.URL.Path(), Query: strings.ReplaceAll(query.Encode(), "+", "%20"), Header: r.Header.Clone()}
	switch {
	case r.Service == "s3":
		err = r.nameS3(&c, query)
	// SES's first API is at the root of the second's host.
	case r.routes != nil && (r.Service != "ses" || r.URL.Path() != "/"):
		err = r.nameREST(&c, query)
	default:
		err = r.nameRPC(&c, query)
	}
	if err == nil && slices.Contains(c.Actions, policy.Action{}) {
		err = errors.New("the request names its operation or resource in a way that AWS does not")
	}
	return c, err
}

// parameters reads a query or a form in which no name comes twice, in any case.
func parameters(text string) (url.Values, error) {
	values, err := url.ParseQuery(text)
	if err != nil {
		return nil, errors.New("the request's parameters are not properly escaped")
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if len(values[name]) > 1 || seen[strings.ToLower(name)] {
			return nil, fmt.Errorf("the parameter %.60q is given twice", name)
		}
		seen[strings.ToLower(name)] = true
	}
	return values, nil
}

func (c *Call) add(name, resource string) {
	if action := policy.AWS(name, resource); !slices.Contains(c.Actions, action) {
		c.Actions = append(c.Actions, action)
	}
}

// addUnknown names a call that could be any of its service's.
func (r Request) addUnknown(c *Call, service string) error {
	path, _ := url.PathUnescape(r.URL.Path())                       // it is canonical
	form, _ := url.ParseQuery(r.URL.Query() + "&" + string(r.Body)) // it may be no form
	if slices.Contains(issuers, service) || handoutWords.MatchString(fmt.Sprint(path, r.Header["X-Amz-Target"], form["Action"])) {
		return fmt.Errorf("this call to %s cannot be named, and may hand a credential to the sandbox", service)
	}
	c.add(service+":"+unknown, anything)
	return nil
}

func handsOut(what string) error {
	return fmt.Errorf("%.80s would hand a credential to the sandbox, which no rule or approval permits", what)
}
