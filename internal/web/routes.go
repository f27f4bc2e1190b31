package web

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/web/internal/door"
	"github.com/sluice-run/sluice/internal/web/internal/timeline"
)

const (
	// contentPolicy lets a page have this server's one script and one style sheet. No
	// script may turn text into markup.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	// forGood is for files whose names change with their content. No shared cache may keep them.
	forGood = "private, max-age=31536000, immutable"
	// maxRenders bounds the pages that are being made at once, and so their memory.
	maxRenders = 8
)

// pages makes each page from what control says.
type pages struct {
	control   Control
	timelines *timeline.Cache
	// history is where the Temporal UI lists the workflows, or "".
	history string
	logger  *slog.Logger
	visits  visits
	renders chan struct{}
}

// routes returns the pages and the Temporal UI, with no check of who asks.
func routes(opts Options) (http.Handler, error) {
	s := &pages{control: opts.Control, timelines: timeline.NewCache(opts.Control), logger: opts.Logger, renders: make(chan struct{}, maxRenders)}
	s.visits.logger = opts.Logger
	nothing := s.page(func(*http.Request) (page, error) {
		return page{}, control.Errorf(control.NotFound, "there is no such page")
	})
	mux := http.NewServeMux()
	mux.Handle("/{$}", http.RedirectHandler("/tasks", http.StatusSeeOther))
	mux.HandleFunc("/static/{version}/{name}", serveStatic)
	mux.Handle("/waiting", s.page(s.waiting))
	mux.Handle("/tasks", s.page(s.list))
	mux.Handle("/tasks/", nothing)
	mux.Handle("/tasks/{id}", s.taskPage("timeline", s.timeline))
	mux.Handle("/tasks/{id}/output", s.taskPage("output", s.output))
	mux.Handle("/tasks/{id}/change", s.taskPage("change", s.change))
	mux.Handle("/tasks/{id}/records/{seq}", s.taskPage("record", s.record))

	history, err := opts.History()
	if err != nil {
		return nil, fmt.Errorf("start the Temporal UI: %w", err)
	}
	if history == nil {
		mux.Handle("/", nothing)
		return mux, nil
	}
	s.history = "/namespaces/" + url.PathEscape(opts.Namespace) + "/workflows"
	// It has the rest of the paths: under a prefix it would drop its policy for scripts.
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/_app/immutable/") {
			w.Header().Set("Cache-Control", forGood)
		} else if strings.HasPrefix(r.URL.Path, "/api/v1/namespaces/") {
			s.visits.note(r)
		}
		history.ServeHTTP(w, r)
	})
	return mux, nil
}

// page is what the layout is given.
type page struct {
	// Template names the body's.
	Template, Title string
	// Live has the browser keep the page up to date.
	Live bool
	Body any

	Visitor, History string
}

func (s *pages) page(build func(*http.Request) (page, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			refuse(w, http.StatusMethodNotAllowed, "These pages are read-only. Use the `sluice` command to change a task.")
			return
		}
		status, body := s.render(r, build)
		setPageHeaders(w)
		// The script sends this back, and is spared a page that has not changed.
		tag := fmt.Sprintf(`"%x"`, sha256.Sum256(body))
		w.Header().Set("ETag", tag)
		if status == http.StatusOK && strings.TrimPrefix(r.Header.Get("If-None-Match"), "W/") == tag {
			status, body = http.StatusNotModified, nil
		}
		s.visits.note(r)
		w.WriteHeader(status)
		_, _ = w.Write(body) // the browser has gone
	}
}

func (s *pages) render(r *http.Request, build func(*http.Request) (page, error)) (status int, body []byte) {
	select {
	case s.renders <- struct{}{}:
		defer func() { <-s.renders }()
	case <-r.Context().Done():
		return http.StatusServiceUnavailable, nil
	}
	status = http.StatusOK
	p, err := build(r)
	if err != nil {
		status, p = s.problem(r, err)
	}
	p.Visitor, p.History = door.Visitor(r.Context()), s.history
	var b bytes.Buffer
	if err := templates().ExecuteTemplate(&b, "layout", p); err != nil {
		s.logger.Error("a page cannot be made", "path", r.URL.Path, "error", err)
		return http.StatusInternalServerError, []byte("This page cannot be made. The server's log says why.\n")
	}
	return status, b.Bytes()
}

func (s *pages) problem(r *http.Request, err error) (int, page) {
	status := map[control.Kind]int{
		control.Invalid: http.StatusBadRequest, control.NotFound: http.StatusNotFound,
		control.Conflict: http.StatusConflict, control.Unavailable: http.StatusServiceUnavailable,
	}[control.KindOf(err)]
	if status == 0 {
		if status = http.StatusInternalServerError; r.Context().Err() == nil {
			s.logger.Warn("a page cannot be made", "path", r.URL.Path, "error", err)
		}
	}
	return status, page{Template: "problem", Title: http.StatusText(status), Body: err.Error()}
}

func setPageHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentPolicy)
}

// refuse answers in plain text, since whoever is refused cannot fetch the style sheet.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	http.Error(w, message, status)
}

// number reads a parameter that counts from 1. It is 0 if there is none.
func number(name, text string) (int, error) {
	if text == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, control.Errorf(control.Invalid, "%s must be a number from 1, and is %.40q", name, text)
	}
	return n, nil
}

// link returns a path with those of the parameters, given in pairs, that have a value.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}
