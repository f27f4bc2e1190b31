package githubrules

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/formatter"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/sluice-run/sluice/policy"
)

func nameDocument(query, variables string) Request {
	text, _ := json.Marshal(query) // a string always can be
	return nameGraph(http.Header{"Content-Type": {"application/json"}}, fmt.Appendf(nil, `{"query":%s,"variables":%s}`, text, variables))
}

// FuzzGraphQL holds that a document which is understood does what a rule can name, that
// no mutation passes for a read, and that neither its layout nor a further operation hides anything.
func FuzzGraphQL(f *testing.F) {
	for query, variables := range map[string]string{
		`{viewer{login} rateLimit{cost} __typename}`:                                                     `null`,
		`query($o:String="a",$n:String!){r:repository(owner:$o,name:$n){issues(first:1){nodes{id}}}}`:    `{"n":"b"}`,
		`{repository(owner:"a",name:"b"){parent{owner{repositories{totalCount}}}}}`:                      `{}`,
		`mutation($i:AddCommentInput!){...f} fragment f on Mutation{a:addComment(input:$i){__typename}}`: `{"i":{"subjectId":"I_1","body":"hi"}}`,
		`mutation{... on Mutation{mergePullRequest(input:{pullRequestId:"""P""",x:[1,{y:null}]}){id}}}`:  `{}`,
		`query a{...f} subscription b{x} fragment f on Query{...f}`:                                      `{}`,
	} {
		f.Add(query, variables)
	}
	f.Fuzz(func(t *testing.T, query, variables string) {
		if !json.Valid([]byte(variables)) {
			return
		}
		query = string([]rune(query)) // as JSON carries it
		r := nameDocument(query, variables)
		if r.Refusal != "" {
			return
		}
		document, err := parser.ParseQuery(&ast.Source{Input: query})
		if err != nil || len(r.Uses) == 0 || len(r.Uses) > maxUses {
			t.Fatalf("it does %v: %v", r.Uses, err)
		}
		writes := false
		for _, use := range r.Uses {
			action := policy.GitHub(use.Operation, use.Repo, false, use.Ref)
			if again, err := policy.ParseAction(action.String()); err != nil || again != action {
				t.Fatalf("%v gives the action %q: %v", use, action, err)
			}
			writes = writes || use.Operation != policy.GitHubRead
		}
		if mutates := mutates(document); writes != mutates || !mutates && strings.Contains(fmt.Sprint(r.Permissions), "write") {
			t.Fatalf("it does %v with %v", r.Uses, r.Permissions)
		}
		var tidy strings.Builder
		formatter.NewFormatter(&tidy).FormatQueryDocument(document)
		if again := nameDocument(tidy.String(), variables); again.Refusal == "" && !slices.Equal(again.Uses, r.Uses) {
			t.Fatalf("it does %v, and as %q it does %v", r.Uses, &tidy, again.Uses)
		}
		merge := Use{Operation: policy.GitHubMerge, Repo: unknown, Node: "last"}
		if more := nameDocument(query+"\nmutation{mergeBranch(input:{repositoryId:\"last\"}){id}}", variables); more.Refusal == "" && !slices.Contains(more.Uses, merge) {
			t.Fatalf("it hides the operation after it, and does %v", more.Uses)
		}
	})
}

// mutates reports whether an operation that is not a query selects any field but __typename.
func mutates(document *ast.QueryDocument) bool {
	var left ast.SelectionSet
	for _, operation := range document.Operations {
		if operation.Operation != ast.Query {
			left = append(left, operation.SelectionSet...)
		}
	}
	for spread := map[*ast.FragmentDefinition]bool{}; len(left) > 0; left = left[1:] {
		switch selected := left[0].(type) {
		case *ast.Field:
			if selected.Name != "__typename" {
				return true
			}
		case *ast.InlineFragment:
			left = append(left, selected.SelectionSet...)
		case *ast.FragmentSpread:
			for _, fragment := range document.Fragments {
				if fragment.Name == selected.Name && !spread[fragment] {
					spread[fragment], left = true, append(left, fragment.SelectionSet...)
				}
			}
		}
	}
	return false
}
