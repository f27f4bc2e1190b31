package call

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// nameREST names a call by its method and path. If those fit several routes, it is each of them.
func (r Request) nameREST(c *Call, query url.Values) error {
	path := segments(r.URL.Path())
	for i := range path {
		path[i], _ = url.PathUnescape(path[i]) // it is canonical
	}
	found := r.routes.find(r.Method, path, query)
	unsure := len(found) == 0 || r.routes.blurs(r.Method, path, query, found)
	// A server may decode a path before it splits it.
	found = append(found, r.routes.find(r.Method, segments("/"+strings.Join(path, "/")), query)...)
	for _, m := range found {
		if name := r.Service + ":" + m.operation; HandsOut(name) {
			return handsOut(name)
		}
		unsure = unsure || m.actions[0] == unknown
	}
	if len(found) > 0 && r.namesOperation(query) {
		return errTwoOperations
	}
	if unsure {
		return r.addUnknown(c, r.Service)
	}
	for _, m := range found {
		in, readable := r.jsonInput(m)
		resource, actions := r.resourceOf(m, path, query, in), m.actions
		if m.tags && (!readable || !slices.Contains([]string{"", "null", "{}", "[]"}, in["tags"])) {
			actions = append(slices.Clone(actions), "TagResource")
		}
		for _, action := range actions {
			c.add(r.Service+":"+action, resource)
		}
	}
	return nil
}

// namesOperation reports whether a request also names one as the other protocols do.
func (r Request) namesOperation(query url.Values) bool {
	form := strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "application/x-www-form-urlencoded")
	return query.Has("Action") || r.Header.Get("X-Amz-Target") != "" || form && r.Service == "ses"
}

// jsonInput reads the body of a route that creates something.
func (r Request) jsonInput(m match) (in input, readable bool) {
	if !m.tags || r.Header.Get("Content-Encoding") != "" {
		return nil, false
	}
	in, err := readJSON(r.Body)
	if err != nil {
		return nil, false
	}
	return in, true
}

// resourceOf returns anything for a resource that is not known.
func (r Request) resourceOf(m match, path []string, query url.Values, in input) string {
	start := strings.NewReplacer("${Partition}", r.Partition(), "${Region}", r.Region, "${Account}", r.Account).Replace(m.arn)
	switch {
	case r.Service == "apigateway":
		if slices.ContainsFunc(path, func(segment string) bool { return !dollarName.MatchString(segment) }) {
			return anything
		}
		return "arn:" + r.Partition() + ":apigateway:" + r.Region + "::" + strings.TrimPrefix("/"+strings.Join(path, "/"), "/v2")
	case m.arn == "", r.Account == "":
	case r.Service == "lambda":
		return functionARN(start, cmp.Or(m.name, in["functionname"]), m.qualified, query)
	case plainName.MatchString(m.name):
		return start + m.name
	}
	return anything
}

var (
	// dollarName may be one such as $default or $LATEST.
	dollarName = regexp.MustCompile(`^\$?[\w.-]{1,256}$`)
	// functionName is NAME[:VERSION], after the start of an ARN or of its short form.
	functionName = regexp.MustCompile(`^(?:(arn:[a-z-]+:lambda:` + regionPattern + `:)?([0-9]{12}):function:)?([\w-]{1,64})(?::(\$?[\w.-]{1,128}))?$`)
	// partOfARN is what Lambda takes for one before a colon, and not for a function's name.
	partOfARN = regexp.MustCompile(`^(function|[0-9]{12}|` + regionPattern + `)$`)
)

// functionARN completes start, the ARN of the caller's own functions.
func functionARN(start, text string, qualified bool, query url.Values) string {
	m := functionName.FindStringSubmatch(text)
	if m == nil {
		return anything
	}
	place, account, name, version := m[1], m[2], m[3], m[4]
	if version != "" && (!qualified || account == "" && partOfARN.MatchString(name)) {
		return anything
	}
	for key, values := range query {
		if !qualified || !strings.EqualFold(key, "Qualifier") {
			continue
		}
		if key != "Qualifier" || !dollarName.MatchString(values[0]) || version != "" && version != values[0] {
			return anything
		}
		version = values[0]
	}
	if account != "" {
		start = cmp.Or(place, strings.Join(strings.Split(start, ":")[:4], ":")+":") + account + ":function:"
	}
	return strings.TrimSuffix(start+name+":"+version, ":")
}
