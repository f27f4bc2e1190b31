package fakegithub

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// RouteReadme is what `gh repo view` shows.
const RouteReadme Route = "GET /repos/{owner}/{repo}/readme"

func init() {
	restRoutes[RouteReadme] = func(s *Server, r *http.Request) reply {
		r.SetPathValue("path", "README")
		return s.getContents(r)
	}
}

// repoNode leaves as null what the token lacks the permission for.
func (s *Server) repoNode(repo *repository, token string) object {
	needs := func(permission string, resolve resolver) resolver {
		return func(args map[string]any) any {
			if s.access(token, repo, permission, "read") != http.StatusOK {
				return nil
			}
			return resolve(args)
		}
	}
	var issues, pulls []object
	for _, i := range slices.Backward(repo.issues) {
		if i.pull == nil {
			issues = append(issues, s.issueNode(repo, i))
		} else {
			pulls = append(pulls, s.pullNode(repo, i))
		}
	}
	return object{
		"__typename": "Repository", "id": fmt.Sprint("R_", repo.id), "name": repo.name, "nameWithOwner": repo.fullName, "owner": ownerNode(repo),
		"description": nil, "parent": nil, "viewerPermission": nil, "hasIssuesEnabled": true, "hasWikiEnabled": false,
		"mergeCommitAllowed": true, "rebaseMergeAllowed": true, "squashMergeAllowed": true,
		"defaultBranchRef":   object{"name": s.ask(repo, "symbolic-ref", "--short", "HEAD")},
		"issueOrPullRequest": resolver(func(map[string]any) any { return nil }),
		"issues":             needs("issues", s.connection(issues)),
		"pullRequests":       needs("pull_requests", s.connection(pulls)),
		"pullRequest": needs("pull_requests", func(args map[string]any) any {
			if at := slices.IndexFunc(pulls, func(pull object) bool { return fmt.Sprint(pull["number"]) == fmt.Sprint(args["number"]) }); at >= 0 {
				return pulls[at]
			}
			return nil
		}),
	}
}

func ownerNode(repo *repository) object {
	return object{"__typename": "Organization", "id": "O_" + repo.owner, "login": repo.owner}
}

// pullNode has no reviews, checks or projects.
func (s *Server) pullNode(repo *repository, i *issue) object {
	o, none := s.issueNode(repo, i), object{"totalCount": 0, "nodes": []object{}, "pageInfo": object{"hasNextPage": false, "endCursor": nil}}
	author := actorNode(i.text.first().by)
	author["id"], author["name"] = "U_"+i.text.first().by, nil
	maps.Copy(o, object{
		"url": i.pull.URL, "state": strings.ToUpper(i.pull.State), "isDraft": i.pull.Draft, "author": author,
		"baseRefName": i.pull.Base, "headRefName": i.pull.Head, "isCrossRepository": i.pull.forkTip != "", "maintainerCanModify": false,
		"headRepositoryOwner": ownerNode(repo), "headRepository": object{"id": fmt.Sprint("R_", repo.id), "name": repo.name},
		"mergeable": "UNKNOWN", "additions": 0, "deletions": 0, "milestone": nil, "reactionGroups": []object{},
	})
	for name := range strings.FieldsSeq("assignees commits labels projectCards reviewRequests reviews") {
		o[name] = none
	}
	return o
}
