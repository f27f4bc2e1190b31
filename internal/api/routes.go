package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

func (s *Server) routes() http.Handler {
	c, mux := s.opts.Control, http.NewServeMux()
	mux.Handle("GET /v1/server", reply(func(*http.Request) (Info, error) { return s.opts.Info, nil }))
	mux.Handle("POST /v1/server/stop", reply(func(*http.Request) (Info, error) {
		s.refuse()
		s.opts.Stop()
		return s.opts.Info, nil
	}))
	mux.Handle("POST /v1/server/reload", reply(func(*http.Request) (Info, error) { return s.opts.Info, s.opts.Reload() }))
	mux.Handle("POST /v1/expire", reply(s.expire))
	mux.HandleFunc("POST /v1/ui", s.ui)
	mux.Handle("POST /v1/tasks", reply(s.start))
	mux.Handle("GET /v1/tasks", reply(s.list))
	mux.Handle("GET /v1/tasks/{id}", byID(c.Get))
	mux.HandleFunc("GET /v1/tasks/{id}/follow", s.follow)
	mux.Handle("GET /v1/tasks/{id}/history", byID(c.History))
	mux.Handle("GET /v1/tasks/{id}/verify", byID(c.Verify))
	mux.Handle("GET /v1/tasks/{id}/suggestion", byID(c.Suggest))
	mux.Handle("GET /v1/tasks/{id}/diff", blob(c.Diff))
	mux.Handle("POST /v1/tasks/{id}/cancel", byID(func(ctx context.Context, id string) (struct{}, error) {
		return struct{}{}, c.Cancel(ctx, id)
	}))
	mux.Handle("GET /v1/approvals", reply(func(r *http.Request) ([]task.Ask, error) { return c.Approvals(r.Context()) }))
	mux.Handle("GET /v1/approvals/{id}", byID(c.Approval))
	mux.Handle("GET /v1/approvals/{id}/card", byID(c.Card))
	mux.Handle("GET /v1/approvals/{id}/headers", blob(c.Headers))
	mux.Handle("GET /v1/approvals/{id}/body", blob(c.Body))
	mux.Handle("POST /v1/approvals/{id}/decision", reply(s.decide))
	s.scheduleRoutes(mux)
	s.evidenceRoutes(mux)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, control.Errorf(control.NotFound, "the server does not know this request; if it is an older Sluice, restart it"))
	})
	return mux
}

func (s *Server) start(r *http.Request) (control.Started, error) {
	request, err := readJSON[control.Request](r)
	if err != nil {
		return control.Started{}, err
	}
	return s.opts.Control.Start(r.Context(), request)
}

// expire takes the path of the operator's file, for a server that has none of its own.
func (s *Server) expire(r *http.Request) (control.Expired, error) {
	path, err := readJSON[string](r)
	if err != nil {
		return control.Expired{}, err
	}
	switch own := s.opts.Config; {
	case own == "" && path == "":
		return control.Expired{}, control.Errorf(control.Invalid, "there is no operator's file to say what is too old; write `retention: 365d` in sluice.yml, or name the file with --config")
	case own != "" && path != "" && path != own:
		return control.Expired{}, control.Errorf(control.Invalid, "the server keeps tasks as %s says; name that file with --config", own)
	}
	cfg, err := config.Load(cmp.Or(s.opts.Config, path))
	if err != nil {
		return control.Expired{}, control.Errorf(control.Invalid, "%v", err)
	}
	return s.opts.Control.Expire(r.Context(), s.opts.Namespace, cfg, time.Now())
}

func (s *Server) decide(r *http.Request) (control.Decided, error) {
	answer, err := readJSON[control.Answer](r)
	if err != nil {
		return control.Decided{}, err
	}
	return s.opts.Control.Decide(r.Context(), r.PathValue("id"), answer)
}

func (s *Server) list(r *http.Request) ([]task.State, error) {
	limit, err := number(r, "limit")
	if err != nil {
		return nil, err
	}
	query := r.URL.Query()
	filter := control.Filter{Limit: int(limit), Before: query.Get("before"),
		Repo: query.Get("repo"), Name: query.Get("task"), Requester: query.Get("requester"), Trigger: query.Get("trigger")}
	for _, status := range query["status"] {
		filter.Status = append(filter.Status, task.Status(status))
	}
	return s.opts.Control.List(r.Context(), filter)
}

// follow ends with an Update that has End, with a failure, or, when the server
// closes, with neither.
func (s *Server) follow(w http.ResponseWriter, r *http.Request) {
	offset, err := number(r, "offset")
	if err != nil {
		writeError(w, err)
		return
	}
	ctx, cancel := s.untilClose(r)
	defer cancel()
	watch := control.Watch{Offset: offset, NoLog: r.URL.Query().Has("nolog"), Once: r.URL.Query().Has("once")}
	w.Header().Set("Content-Type", "application/x-ndjson")
	err = s.opts.Control.Follow(ctx, r.PathValue("id"), watch, func(update control.Update) error {
		return writeLine(w, frame{Update: update})
	})
	if err != nil && ctx.Err() == nil {
		// If this cannot be written, the client has gone.
		_ = writeLine(w, frame{Failure: &control.Error{Kind: control.KindOf(err), Message: err.Error()}})
	}
}

// ui keeps the request open, and so a background server alive.
func (s *Server) ui(w http.ResponseWriter, r *http.Request) {
	id := r.URL.Query().Get("task")
	if id != "" {
		if _, err := s.opts.Control.Get(r.Context(), id); err != nil {
			writeError(w, err)
			return
		}
	}
	url, err := s.opts.UI(id)
	if err != nil {
		writeError(w, err)
		return
	}
	ctx, cancel := s.untilClose(r)
	defer cancel()
	w.Header().Set("Content-Type", "application/x-ndjson")
	if writeLine(w, uiReply{URL: url}) == nil {
		<-ctx.Done()
	}
}

func reply[T any](handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := handle(r)
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, value)
	}
}

func byID[T any](handle func(context.Context, string) (T, error)) http.HandlerFunc {
	return reply(func(r *http.Request) (T, error) { return handle(r.Context(), r.PathValue("id")) })
}

func blob(open func(context.Context, string) (io.ReadCloser, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		content, err := open(r.Context(), r.PathValue("id"))
		if err != nil {
			writeError(w, err)
			return
		}
		defer content.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		if _, err := io.Copy(w, content); err != nil {
			// Cutting the connection keeps a part from passing for the whole.
			panic(http.ErrAbortHandler)
		}
	}
}

func number(r *http.Request, name string) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, control.Errorf(control.Invalid, "the %s must be a number", name)
	}
	return n, nil
}

// readJSON refuses fields that it does not know, so that an older server never
// drops a newer client's option in silence.
func readJSON[T any](r *http.Request) (T, error) {
	var value T
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&value)
	if errors.As(err, new(*http.MaxBytesError)) {
		return value, control.Errorf(control.Invalid, "the request is over the limit of %d MiB", maxBody>>20)
	}
	if err != nil {
		return value, control.Errorf(control.Invalid, "the server cannot read the request: %v", err)
	}
	return value, nil
}

func writeError(w http.ResponseWriter, err error) {
	kind := control.KindOf(err)
	status := map[control.Kind]int{
		control.Invalid:     http.StatusBadRequest,
		control.Forbidden:   http.StatusForbidden,
		control.NotFound:    http.StatusNotFound,
		control.Conflict:    http.StatusConflict,
		control.Unavailable: http.StatusServiceUnavailable,
		control.Failed:      http.StatusInternalServerError,
	}[kind]
	writeJSON(w, status, control.Error{Kind: kind, Message: err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// If this cannot be written, the client has gone.
	_ = json.NewEncoder(w).Encode(value)
}

func writeLine[T any](w http.ResponseWriter, value T) error {
	if err := json.NewEncoder(w).Encode(value); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}
