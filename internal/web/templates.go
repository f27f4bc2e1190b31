package web

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"text/template/parse"
	"time"

	"github.com/sluice-run/sluice/internal/inert"
	"github.com/sluice-run/sluice/internal/task"
	"github.com/sluice-run/sluice/internal/web/internal/timeline"
)

//go:embed templates static
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	all := template.Must(template.New("").Funcs(template.FuncMap{
		"inert": makeInert, "lines": func(text string) lines { return lines(text) },
		"static": func(name string) string { return "/static/" + staticVersion() + "/" + name },
		"link":   link, "outside": outside, "repo": task.RepoName, "tone": timeline.StatusTone,
		"thousands": task.Thousands, "wide": func(n int) int64 { return int64(n) }, "counted": timeline.Counted,
		"stamp": stamp, "took": took, "ago": ago, "within": within, "short": short,
	}).ParseFS(files, "templates/*.html"))
	for _, t := range all.Templates() {
		if t.Tree != nil {
			printInertly(t.Tree.Root)
		}
	}
	return all
})

// lines is text that keeps its line breaks and tabs when it is printed.
type lines string

// makeInert spells out whatever could hide or reorder text. It returns a plain string,
// so html/template escapes even a value whose type claims to be safe.
func makeInert(value any) string {
	if text, ok := value.(lines); ok {
		return inert.Text(string(text))
	}
	return inert.Line(fmt.Sprint(value))
}

// printInertly ends every action that prints in "| inert".
func printInertly(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.ActionNode:
			if len(node.Pipe.Decl) == 0 {
				node.Pipe.Cmds = append(node.Pipe.Cmds, &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier("inert")}})
			}
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		printInertly(branch.List)
		printInertly(branch.ElseList)
	}
}

// outside returns an address that a forge gave if it is a web page's, and otherwise "".
func outside(address string) string {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return ""
	}
	return address
}

func stamp(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04:05") + " UTC" }

// short cuts a hash to what people compare.
func short(hash string) string { return hash[:min(len(hash), 12)] }

// took says how long something lasted or, with no end, has lasted so far.
func took(began, ended time.Time) string {
	if ended.IsZero() {
		return roughly(time.Since(began))
	}
	switch d := max(ended.Sub(began), 0); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d/time.Second%60)
	default:
		return roughly(d)
	}
}

// roughly changes at most once a minute, so that a page at rest stays the same.
func roughly(d time.Duration) string {
	switch {
	case d < time.Minute:
		return "under a minute"
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d/time.Minute%60)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

func ago(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return "just now"
	case d < 48*time.Hour:
		return roughly(d) + " ago"
	}
	return t.UTC().Format("2 Jan 2006")
}

func within(t time.Time) string { return "in " + roughly(time.Until(t).Round(time.Minute)) }

var staticTypes = map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}

// staticVersion changes with any static file.
var staticVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	// They are part of the program, so neither call can fail.
	names, _ := fs.Glob(files, "static/*")
	for _, name := range names {
		data, _ := files.ReadFile(name)
		sum.Write(data)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	data, err := files.ReadFile("static/" + name)
	if err != nil || strings.Contains(name, "/") {
		refuse(w, http.StatusNotFound, "There is no such file.")
		return
	}
	if r.PathValue("version") == staticVersion() {
		w.Header().Set("Cache-Control", forGood)
	}
	w.Header().Set("Content-Type", staticTypes[path.Ext(name)])
	w.Header().Set("Content-Security-Policy", contentPolicy)
	_, _ = w.Write(data) // the browser has gone
}
