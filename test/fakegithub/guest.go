package fakegithub

import (
	"fmt"
	"html"
	"maps"
	"net/http"
	"regexp"
	"strings"
)

// This file has what the programs in a sandbox ask of GitHub, and Sluice itself does not.

var (
	rawPath  = regexp.MustCompile(`^/raw/([^/]+/[^/]+)/([^/]+)/(.+)$`)
	repoPage = regexp.MustCompile(`^/([\w-]+/[\w.-]+)(/|$)`)
)

// serveFile reports whether r was for a raw file, or for the page that tells Go where a module is.
func (s *Server) serveFile(w http.ResponseWriter, r *http.Request) bool {
	if m := repoPage.FindStringSubmatch(r.URL.Path); m != nil && r.URL.RawQuery == "go-get=1" {
		root := html.EscapeString(Host + "/" + m[1])
		w.WriteHeader(http.StatusOK)
		_, _ = fmt.Fprintf(w, `<html><head><meta name="go-import" content="%s git https://%[1]s.git"></head></html>`, root)
		return true
	}
	m := rawPath.FindStringSubmatch(r.URL.Path)
	if m == nil {
		return false
	}
	s.mu.Lock()
	repo := s.repo(m[1])
	content, found := "", s.access(credential(r), repo, "contents", "read") == http.StatusOK
	if found {
		var err error
		content, err = s.runGit(r.Context(), repo.dir, "cat-file", "blob", "--end-of-options", m[2]+":"+m[3])
		found = err == nil
	}
	s.mu.Unlock()
	if !found {
		http.NotFound(w, r)
		return true
	}
	reply{status: http.StatusOK, body: []byte(content)}.send(w)
	return true
}

// graphFor is graph, with what gh reads of a repository, issues as nodes, and the mutation that comments on one.
func (s *Server) graphFor(r *http.Request) object {
	token := credential(r)
	root := s.graph(token)
	find := func(id any) (*repository, *issue) {
		for _, repo := range s.repos {
			for _, i := range repo.issues {
				if id == issueID(repo, i) && s.access(token, repo, "issues", "read") == http.StatusOK {
					return repo, i
				}
			}
		}
		return nil, nil
	}
	node, _ := root["node"].(resolver)
	issues, _ := root["repository"].(resolver)
	maps.Copy(root, object{
		"repository": resolver(func(args map[string]any) any {
			repo := s.repo(fmt.Sprint(args["owner"], "/", args["name"]))
			if s.access(token, repo, "metadata", "read") != http.StatusOK {
				return nil
			}
			o := s.repoNode(repo, token)
			more, _ := issues(args).(object)
			maps.Copy(o, more)
			return o
		}),
		"node": resolver(func(args map[string]any) any {
			if repo, i := find(args["id"]); i != nil {
				return s.issueNode(repo, i)
			}
			return node(args)
		}),
		"addComment": resolver(func(args map[string]any) any {
			input, _ := args["input"].(map[string]any)
			repo, i := find(input["subjectId"])
			body, _ := input["body"].(string)
			if i == nil || strings.TrimSpace(body) == "" || s.access(token, repo, "issues", "write") != http.StatusOK {
				return nil
			}
			c := s.addComment(repo, i, s.caller(r), body)
			return object{"commentEdge": object{"node": object{"url": fmt.Sprintf("%s/%s/issues/%d#issuecomment-%d", s.URL, repo.fullName, i.number, c.id)}}}
		}),
	})
	return root
}

func issueID(repo *repository, i *issue) string { return fmt.Sprintf("I_%d_%d", repo.id, i.number) }
