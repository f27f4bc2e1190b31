package api

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/store"
)

// serve has no Temporal behind it, so it can only be sent what is refused before that.
func serve(t *testing.T, folder string) (*Server, *Client, *store.Home) {
	home, err := store.Open(filepath.Join(t.TempDir(), folder))
	if err != nil {
		t.Fatal(err)
	}
	s, err := Serve(t.Context(), Options{Home: home, Control: control.New(home, nil), Info: Info{PID: 42},
		UI: func(string) (string, error) { return "the-link", nil }, Stop: func() {}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s, NewClient(home), home
}

func raw(t *testing.T, c *Client, method, path, authorization string, body io.Reader) (status int, text string) {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://sluice"+path, body)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", authorization)
	reply, err := c.http.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	data, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(data)
}

func TestEveryRequestNeedsTheToken(t *testing.T) {
	_, c, home := serve(t, "state")
	token := home.Token()
	for _, route := range []string{"GET /v1/server", "POST /v1/server/stop", "POST /v1/ui", "POST /v1/tasks", "GET /v1/tasks",
		"GET /v1/tasks/aaaaaaaaaa/follow", "POST /v1/approvals/aaaaaaaaaa-1/decision", "GET /unknown"} {
		method, path, _ := strings.Cut(route, " ")
		for _, authorization := range []string{"", "Bearer", token, "Bearer " + token[1:], "Bearer " + token + "x", "Basic " + token} {
			if status, text := raw(t, c, method, path, authorization, nil); status != http.StatusUnauthorized || strings.Contains(text, token) {
				t.Errorf("%s with %q: %d %s", route, authorization, status, text)
			}
		}
	}
	if info, err := c.Info(t.Context()); err != nil || info.PID != 42 {
		t.Errorf("with the token: %+v, %v", info, err)
	}
}

func TestTheSocketIsPrivateHoweverLongItsPath(t *testing.T) {
	for _, folder := range []string{"s", strings.Repeat("x", 200)} {
		s, c, home := serve(t, folder)
		if _, err := c.Info(t.Context()); err != nil {
			t.Error(err)
		}
		if info, err := os.Stat(home.Path(socketName)); err != nil || info.Mode() != os.ModeSocket|0o600 {
			t.Errorf("the socket: %v, %v", info, err)
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
		if _, err := os.Stat(home.Path(socketName)); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the socket after Close: %v", err)
		}
		if _, err := c.Info(t.Context()); control.KindOf(err) != control.Unavailable {
			t.Errorf("with no server: %v", err)
		}
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	_, c, home := serve(t, "state")
	for _, r := range []struct{ path, body, want string }{
		{"/v1/tasks", `{"repo":"` + strings.Repeat("a", maxBody) + `"}`, "over the limit of 8 MiB"},
		{"/v1/tasks", `{"repo":`, "cannot read"},
		{"/v1/tasks", `{"cwd":"here"}`, "absolute"},
		{"/v1/approvals/aaaaaaaaaa-1/decision", `{"approve":true,"by":"another"}`, "unknown field"},
		{"/v1/tasks/..%2f..%2fx/cancel", `{}`, "not a task ID"},
	} {
		status, text := raw(t, c, http.MethodPost, r.path, "Bearer "+home.Token(), strings.NewReader(r.body))
		if status != http.StatusBadRequest || !strings.Contains(text, r.want) {
			t.Errorf("%s with %.40s: %d %s", r.path, r.body, status, text)
		}
	}
	err := c.Follow(t.Context(), "aaaaaaaaaa", control.Watch{Offset: -1}, func(control.Update) error { return nil })
	if control.KindOf(err) != control.Invalid {
		t.Errorf("an error in a stream lost its kind: %v", err)
	}
}

func TestAnOpenRequestIsNotIdle(t *testing.T) {
	s, c, _ := serve(t, "state")
	link, hold, err := c.UI(t.Context(), "")
	if err != nil || link != "the-link" {
		t.Fatal(link, err)
	}
	defer hold.Close()
	if s.RefuseIfIdle(time.Now().Add(time.Hour)) {
		t.Error("the server counts as idle")
	}
	if err := c.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(hold); err != nil {
		t.Errorf("the held request did not end cleanly: %v", err)
	}
}

func TestAnIdleServerRefusesWork(t *testing.T) {
	began := time.Now()
	s, c, _ := serve(t, "state")
	if s.RefuseIfIdle(began) || !s.RefuseIfIdle(time.Now()) {
		t.Fatal("idleness does not count from the last activity")
	}
	if _, err := c.Start(t.Context(), control.Request{}); control.KindOf(err) != control.Unavailable {
		t.Errorf("a start got %v", err)
	}
}
