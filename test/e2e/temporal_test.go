//go:build integration

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// temporal connects straight to the running server's Temporal, with the
// certificates in the state folder.
func (s *shell) temporal() client.Client {
	s.t.Helper()
	if s.external != nil {
		return s.external
	}
	file := func(name string) string { return filepath.Join(s.home, "temporal", name) }
	pair, err := tls.LoadX509KeyPair(file("client.pem"), file("client-key.pem"))
	must(s.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(readFile(s.t, file("ca.pem"))))
	c, err := client.DialContext(s.t.Context(), client.Options{
		HostPort: readFile(s.t, file("address")), Namespace: "sluice", Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{TLS: &tls.Config{
			Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: "127.0.0.1", MinVersion: tls.VersionTLS13,
		}},
	})
	must(s.t, err)
	s.t.Cleanup(c.Close)
	return c
}

func (s *shell) history(id string) *historypb.History {
	s.t.Helper()
	history := &historypb.History{}
	events := s.temporal().GetWorkflowHistory(s.t.Context(), id, "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		must(s.t, err)
		history.Events = append(history.Events, event)
	}
	return history
}

// historyText holds every string and payload of a task's history as it is.
func (s *shell) historyText(id string) string {
	s.t.Helper()
	data, err := proto.Marshal(s.history(id))
	must(s.t, err)
	return string(data)
}

func (s *shell) store() *store.Home {
	s.t.Helper()
	home, err := store.Open(s.home)
	must(s.t, err)
	return home
}

// keepHistory writes an ended task's history into the folder that
// SLUICE_RECORD_HISTORIES names, if it is set, for the workflow's replay test.
// It never replaces one that is there.
func (s *shell) keepHistory(id, name string) {
	s.t.Helper()
	dir := os.Getenv("SLUICE_RECORD_HISTORIES")
	path := filepath.Join(dir, name+".json")
	if dir == "" || exists(path) {
		return
	}
	history, scrub := s.history(id), s.scrubber()
	must(s.t, protorange.Range(history.ProtoReflect(), func(p protopath.Values) error {
		field := p.Index(-1).Step.FieldDescriptor()
		if field == nil {
			return nil
		}
		switch value := p.Index(-1).Value.Interface().(type) {
		case string:
			p.Index(-2).Value.Message().Set(field, protoreflect.ValueOfString(scrub(value)))
		case []byte:
			p.Index(-2).Value.Message().Set(field, protoreflect.ValueOfBytes([]byte(scrub(string(value)))))
		}
		return nil
	}))
	data, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
	must(s.t, err)
	writeFile(s.t, path, regexp.MustCompile(`\{\s*"eventId"`).ReplaceAllString(string(data), "\n$0")+"\n", 0o644)
}

// scrubber takes this machine's paths, name and user out of a text. The workflow
// checks decisions when it replays, so those are signed again.
func (s *shell) scrubber() func(string) string {
	s.t.Helper()
	host, err := os.Hostname()
	must(s.t, err)
	operator, err := user.Current()
	must(s.t, err)
	word := func(text string) *regexp.Regexp { return regexp.MustCompile(`\b` + regexp.QuoteMeta(text) + `\b`) }
	hostName, userName := word(host), word(operator.Username)
	paths := strings.NewReplacer(s.dir, "/operator", scratch, "/scratch", cacheDir, "/cache")
	decisions := regexp.MustCompile(`\{"body":(\{"format":\d+,"ask":[^}]*\}),"signature":"[^"]*"\}`)
	key := s.store().SigningKey()
	return func(text string) string {
		text = userName.ReplaceAllString(hostName.ReplaceAllString(paths.Replace(text), "host"), "operator")
		return decisions.ReplaceAllStringFunc(text, func(old string) string {
			signed, err := task.Sign(key, decode[task.Decision](s.t, decisions.FindStringSubmatch(old)[1]))
			must(s.t, err)
			return encode(s.t, signed)
		})
	}
}
