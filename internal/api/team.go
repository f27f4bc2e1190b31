package api

import (
	"context"
	_ "embed" // for the description
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/access"
	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

//go:embed openapi.yaml
var description []byte

// requestTime bounds a request, and so how long a stream outlasts its token. A
// follower takes its stream up again.
const requestTime = 5 * time.Minute

// readable lists the operator's routes that anyone with a token may call. A route
// that is not named in this file is for the control socket alone.
var readable = []string{
	"GET /v1/tasks", "GET /v1/tasks/{id}", "GET /v1/tasks/{id}/follow", "GET /v1/tasks/{id}/history",
	"GET /v1/tasks/{id}/verify", "GET /v1/tasks/{id}/suggestion", "GET /v1/tasks/{id}/diff",
	"GET /v1/approvals", "GET /v1/approvals/{id}", "GET /v1/approvals/{id}/card",
	"GET /v1/approvals/{id}/headers", "GET /v1/approvals/{id}/body",
}

// Team serves control to people with tokens of their own. None of them is the operator:
// each starts, cancels and decides as the accounts that the operator's file gives them.
type Team struct {
	Tokens bucket.Bucket
	// Config is the operator's file, which is read for each request.
	Config     string
	Desk       *control.Desk
	Dispatcher control.Dispatcher
	Logger     *slog.Logger
}

// caller is who has made a request.
type caller struct {
	access.Token
	// Account is their account on GitHub, or else the one in Slack.
	Account task.Account `json:"account"`
}

type callerKey struct{}

func callerOf(r *http.Request) caller {
	who, _ := r.Context().Value(callerKey{}).(caller) // the guard has put it there
	return who
}

// Routes adds the API to mux. Its streams end when ctx does.
func (t Team) Routes(ctx context.Context, mux *http.ServeMux) {
	mux.HandleFunc("GET /v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(description) // if this fails, the client has gone
	})
	routes := t.routes(ctx)
	for pattern, handler := range routes {
		mux.Handle(pattern, t.guard(handler))
	}
	mux.Handle("/", t.guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, control.Errorf(control.NotFound, "a team's server does not offer this; the operator can do it on the server's own machine"))
	})))
}

func (t Team) routes(ctx context.Context) map[string]http.Handler {
	routes := map[string]http.Handler{
		"GET /v1/me": reply(func(r *http.Request) (caller, error) { return callerOf(r), nil }),
		"POST /v1/tasks": reply(func(r *http.Request) (started control.Started, err error) {
			order, err := readJSON[control.Order](r)
			if err == nil {
				started.State, err = t.Dispatcher.StartFor(r.Context(), callerOf(r).Account, order)
			}
			return started, err
		}),
		"POST /v1/tasks/{id}/cancel": reply(func(r *http.Request) (struct{}, error) {
			return struct{}{}, t.Dispatcher.CancelFor(r.Context(), callerOf(r).Account, r.PathValue("id"))
		}),
		"POST /v1/approvals/{id}/decision": reply(func(r *http.Request) (control.Decided, error) {
			answer, err := readJSON[control.Answer](r)
			if err != nil {
				return control.Decided{}, err
			}
			return t.Desk.DecideAs(r.Context(), callerOf(r).Account, r.PathValue("id"), answer)
		}),
	}
	operator := (&Server{opts: Options{Control: t.Desk.Control}, serving: ctx}).routes()
	for _, pattern := range readable {
		routes[pattern] = operator
	}
	return routes
}

func (t Team) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		who, refusal, err := t.identify(r)
		changes := r.Method != http.MethodGet && r.Method != http.MethodHead
		switch {
		case err != nil:
			t.Logger.Error("a token could not be checked", "error", err)
			writeError(w, control.Errorf(control.Unavailable, "the server cannot check tokens now; its log says why"))
			return
		case refusal != nil:
			t.Logger.Warn("a token was refused", "from", r.RemoteAddr, "why", refusal)
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeJSON(w, http.StatusUnauthorized, control.Error{Kind: control.Forbidden,
				Message: refusal.Error() + "; the operator makes one with `sluice tokens create`"})
			return
		case changes && who.ReadOnly:
			writeError(w, control.Errorf(control.Forbidden, "this token may only read"))
			return
		case changes:
			t.Logger.Info("API request", "person", who.Person, "token", who.ID, "route", r.Pattern, "id", r.PathValue("id"))
		}
		ctx, cancel := context.WithTimeout(context.WithValue(r.Context(), callerKey{}, who), requestTime)
		defer cancel()
		// The listener's own deadlines are for strangers.
		line, end := http.NewResponseController(w), time.Now().Add(requestTime+time.Minute)
		if err := errors.Join(line.SetReadDeadline(end), line.SetWriteDeadline(end)); err != nil {
			writeError(w, err)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

func (t Team) identify(r *http.Request) (who caller, refusal, err error) {
	secret, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		return who, errors.New("the request has no bearer token"), nil
	}
	who.Token, err = access.Check(r.Context(), t.Tokens, secret)
	if errors.Is(err, access.ErrUnknown) || errors.Is(err, access.ErrExpired) {
		return who, err, nil
	} else if err != nil {
		return who, nil, err
	}
	cfg, err := config.Load(t.Config)
	if err != nil {
		return who, nil, err
	}
	accounts := cfg.People[who.Person]
	if len(accounts) == 0 {
		return who, errors.New("the token's owner is no longer under `people`"), nil
	}
	who.Account = accounts[max(0, slices.IndexFunc(accounts, func(a task.Account) bool { return a.Service() == task.GitHub }))]
	return who, nil, nil
}
