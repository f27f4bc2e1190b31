package fakegithub

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"
)

// RouteGraphQL is the GraphQL endpoint. Each query is checked against GitHub's schema.
const RouteGraphQL Route = "POST /graphql"

const graphPath = "/api/graphql"

var schema = sync.OnceValues(func() (*ast.Schema, error) {
	text, err := graphSchema.read()
	if err != nil {
		return nil, err
	}
	return validator.LoadSchema(validator.Prelude, &ast.Source{Name: graphSchema.file, Input: string(text)})
})

// resolver is a field that takes arguments.
type resolver func(args map[string]any) any

func (s *Server) serveGraphQL(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Query     string
		Variables map[string]any
	}
	types, err := schema()
	if err == nil {
		err = json.NewDecoder(r.Body).Decode(&request)
	}
	var query *ast.QueryDocument
	if err == nil {
		query, err = parser.ParseQuery(&ast.Source{Input: request.Query})
	}
	if err == nil {
		if faults := validator.ValidateWithRules(types, query, nil); len(faults) > 0 {
			err = faults
		}
	}
	if err != nil {
		if r.Context().Err() == nil {
			s.t.Errorf("fakegithub: a query does not match GitHub's schema: %v", err)
		}
		problem(http.StatusBadRequest, "Invalid query.").send(w)
		return
	}
	s.mu.Lock()
	s.queries = append(s.queries, fmt.Sprint(request.Query, request.Variables))
	got := problem(http.StatusUnauthorized, "Bad credentials")
	if s.live(credential(r)) != nil {
		run := execution{server: s, types: types, variables: request.Variables}
		body := object{"data": run.value(s.graphFor(r), query.Operations[0].SelectionSet)}
		if run.missing {
			body["errors"] = []object{{"type": "NOT_FOUND", "message": "Could not resolve to a node."}}
		}
		got = answer(http.StatusOK, body)
	}
	s.mu.Unlock()
	got.send(w)
}

// Queries returns each valid GraphQL query so far, followed by its variables.
func (s *Server) Queries() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.queries)
}

type execution struct {
	server    *Server
	types     *ast.Schema
	variables map[string]any
	missing   bool
}

// value returns what a selection takes of v.
func (e *execution) value(v any, selection ast.SelectionSet) any {
	switch v := v.(type) {
	case []object:
		values := []any{}
		for _, item := range v {
			values = append(values, e.value(item, selection))
		}
		return values
	case object:
		out := object{}
		e.collect(out, v, selection)
		return out
	}
	return v
}

func (e *execution) collect(out, from object, selection ast.SelectionSet) {
	applies := func(condition string) bool {
		return slices.ContainsFunc(e.types.GetPossibleTypes(e.types.Types[condition]), func(d *ast.Definition) bool { return d.Name == from["__typename"] })
	}
	for _, selected := range selection {
		switch selected := selected.(type) {
		case *ast.InlineFragment:
			if applies(selected.TypeCondition) {
				e.collect(out, from, selected.SelectionSet)
			}
		case *ast.FragmentSpread:
			if applies(selected.Definition.TypeCondition) {
				e.collect(out, from, selected.Definition.SelectionSet)
			}
		case *ast.Field:
			v, served := from[selected.Name]
			if !served {
				e.server.t.Errorf("fakegithub: the field %s is not one that the stand-in serves", selected.Name)
			}
			if resolve, ok := v.(resolver); ok {
				v = resolve(selected.ArgumentMap(e.variables))
				e.missing = e.missing || v == nil
			}
			out[selected.Alias] = e.value(v, selected.SelectionSet)
		}
	}
}

// graph is what a token can see.
func (s *Server) graph(token string) object {
	sees := func(repo *repository) bool { return s.access(token, repo, "issues", "read") == http.StatusOK }
	return object{
		"node": resolver(func(args map[string]any) any {
			for _, repo := range s.repos {
				if c := repo.comment(strings.TrimPrefix(fmt.Sprint(args["id"]), "IC_")); c != nil && sees(repo) {
					return s.commentNode(c)
				}
			}
			return nil
		}),
		"repository": resolver(func(args map[string]any) any {
			repo := s.repo(fmt.Sprint(args["owner"], "/", args["name"]))
			if !sees(repo) {
				return nil
			}
			return object{"hasIssuesEnabled": true, "issueOrPullRequest": resolver(func(args map[string]any) any {
				if at := slices.IndexFunc(repo.issues, func(i *issue) bool { return fmt.Sprint(i.number) == fmt.Sprint(args["number"]) }); at >= 0 {
					return s.issueNode(repo, repo.issues[at])
				}
				return nil
			})}
		}),
	}
}

func (s *Server) connection(nodes []object) resolver {
	return func(args map[string]any) any {
		// A number is of one type in the query, and of another in a variable.
		first, notFirst := strconv.Atoi(fmt.Sprint(args["first"]))
		last, _ := strconv.Atoi(fmt.Sprint(args["last"]))
		if max(first, last) < 1 || max(first, last) > 100 {
			s.t.Errorf("fakegithub: a connection needs first or last, from 1 to 100")
		}
		part := nodes[len(nodes)-min(last, len(nodes)):]
		if notFirst == nil {
			part = nodes[:min(first, len(nodes))]
		}
		return object{"totalCount": len(nodes), "nodes": part, "pageInfo": object{"hasNextPage": len(part) < len(nodes), "endCursor": nil}}
	}
}

func actorNode(login string) object {
	return object{"__typename": kindOf(login), "login": strings.TrimSuffix(login, "[bot]")}
}

// textNode lists the revisions of an edited text newest first, each one whole.
func (s *Server) textNode(kind string, t text) object {
	o := object{
		"__typename": kind, "author": actorNode(t.first().by), "createdAt": t.first().at, "editor": nil, "lastEditedAt": nil,
		"body": t.last().body, "bodyHTML": s.render(t.last().body),
	}
	var edits []object
	if len(t) > 1 {
		o["editor"], o["lastEditedAt"] = actorNode(t.last().by), t.last().at
		for _, rev := range slices.Backward(t) {
			edit := object{"editedAt": rev.at, "editor": actorNode(rev.by), "diff": rev.body, "deletedAt": nil}
			if rev.body == erased {
				edit["diff"], edit["deletedAt"] = "deleted", s.now()
			}
			edits = append(edits, edit)
		}
	}
	o["userContentEdits"] = s.connection(edits)
	return o
}

func (s *Server) commentNode(c *comment) object {
	o := s.textNode("IssueComment", c.text)
	o["id"], o["isMinimized"] = fmt.Sprint("IC_", c.id), false
	return o
}

func (s *Server) issueNode(repo *repository, i *issue) object {
	o := s.textNode("Issue", i.text)
	if i.pull != nil {
		o["__typename"] = "PullRequest"
	}
	var comments, renames []object
	for _, c := range repo.comments {
		if c.issue == i {
			comments = append(comments, s.commentNode(c))
		}
	}
	for _, rename := range i.renames {
		renames = append(renames, object{"__typename": "RenamedTitleEvent", "createdAt": rename.at, "previousTitle": rename.body})
	}
	o["id"], o["number"], o["url"] = issueID(repo, i), i.number, fmt.Sprintf("%s/%s/issues/%d", s.URL, repo.fullName, i.number)
	o["repository"] = object{"nameWithOwner": repo.fullName}
	o["title"], o["comments"], o["timelineItems"] = i.title, s.connection(comments), s.connection(renames)
	return o
}
