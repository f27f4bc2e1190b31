package call

import (
	_ "embed"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// routesText has a line "host LABEL SERVICE" for each host, and then one for each of its routes:
//
//	METHOD URI OPERATION [as=ACTION,…] [on=ARN] [qualified] [tags]
//
// In the URI, {} is any segment, {+} is several, and {*} is the name that ends the ARN.
// Without as=, the action is the operation's name. A qualified route takes a version of
// a function, and one with tags needs TagResource too if its body has any.
//
//go:embed routes.txt
var routesText string

// api is the routes of one host.
type api struct {
	service string
	routes  []route
}

type route struct {
	method, operation string
	segments          []string
	// marker is the parameter, if any, that tells it from another route with its path.
	marker, value   string
	actions         []string
	arn             string
	qualified, tags bool
}

// apis returns them by what comes before the region in their hosts.
var apis = sync.OnceValue(func() map[string]*api {
	all := map[string]*api{}
	var current *api
	for line := range strings.Lines(routesText) {
		switch words := strings.Fields(line); words[0] {
		case "#":
		case "host":
			current = &api{service: words[2]}
			all[words[1]] = current
		default:
			current.routes = append(current.routes, readRoute(words))
		}
	}
	return all
})

func readRoute(words []string) route {
	path, query, _ := strings.Cut(words[1], "?")
	r := route{method: words[0], segments: segments(path), operation: words[2], actions: words[2:3]}
	r.marker, r.value, _ = strings.Cut(query, "=")
	for _, note := range words[3:] {
		switch name, value, _ := strings.Cut(note, "="); name {
		case "as":
			r.actions = strings.Split(value, ",")
		case "on":
			r.arn = value
		case "qualified":
			r.qualified = true
		case "tags":
			r.tags = true
		}
	}
	return r
}

// shape is the same for routes that fit the same paths.
func (r route) shape() string { return strings.ReplaceAll(strings.Join(r.segments, "/"), "{*}", "{}") }

// segments ignores a slash at the end, which some SDKs send and others do not.
func segments(path string) []string { return strings.Split(strings.TrimSuffix(path, "/"), "/")[1:] }

// match is a route, with the segment that names its resource.
type match struct {
	route
	name string
}

// find returns every route that a server could take for a path.
func (a *api) find(method string, path []string, query url.Values) (found []match) {
	for _, r := range a.routes {
		if r.method != method || r.marker != "" && (!query.Has(r.marker) || r.value != "" && query.Get(r.marker) != r.value) {
			continue
		}
		if name, ok := fits(r.segments, path); ok {
			found = append(found, match{r, name})
		}
	}
	return slices.DeleteFunc(slices.Clone(found), func(plain match) bool {
		return plain.marker == "" && slices.ContainsFunc(found, func(m match) bool { return m.marker != "" && m.shape() == plain.shape() })
	})
}

// blurs reports whether a query has some route's marker in a spelling that is not the route's.
func (a *api) blurs(method string, path []string, query url.Values, found []match) bool {
	return slices.ContainsFunc(a.routes, func(r route) bool {
		for name := range query {
			if r.method != method || !strings.EqualFold(name, r.marker) {
				continue
			}
			if _, ok := fits(r.segments, path); ok {
				return !slices.ContainsFunc(found, func(m match) bool { return m.marker == name })
			}
		}
		return false
	})
}

func fits(pattern, path []string) (name string, ok bool) {
	if greedy := slices.Index(pattern, "{+}"); greedy >= 0 && len(path) > len(pattern) {
		path = slices.Delete(slices.Clone(path), greedy+1, greedy+1+len(path)-len(pattern))
	}
	if len(path) != len(pattern) {
		return "", false
	}
	for i, want := range pattern {
		switch {
		case path[i] == "":
			return "", false
		case want == "{*}":
			name = path[i]
		case want != "{}" && want != "{+}" && want != path[i]:
			return "", false
		}
	}
	return name, true
}
