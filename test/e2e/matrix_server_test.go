//go:build integration && full

package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// clientsImage is Debian with the clients of the matrix, installed as apt does it.
func clientsImage(t *testing.T) string {
	t.Helper()
	const packages = "ca-certificates,cargo-web,curl,default-jdk-headless,git,git-lfs,maven,nodejs,postgresql-client,python3-grpcio,python3-websockets,wget"
	return kept(t, "image-clients", func(dir string) {
		onHost(t, dir, "mmdebstrap", "--quiet", "--variant=essential", "--architectures=amd64", "--dpkgopt=force-unsafe-io",
			"--dpkgopt=path-exclude=/usr/share/doc/*", "--include="+packages, "bookworm", "debian.tar")
		describeImage(t, dir, []string{"PATH=/usr/local/bin:/usr/bin:/bin"}, "debian.tar")
	})
}

// matrix is a shell with the image "clients", and with these servers:
//
//	https://other.test:7000  the handlers in mux, over HTTP/2 or 1.1
//	https://other.test:7001  gRPC
//	http://other.test:7002   gRPC without TLS
//
// The credential "own" is for the last two, and for /own/ on the first.
type matrix struct {
	*shell
	mux *http.ServeMux
}

const (
	matrixURL   = "https://" + mirrorHost
	withClients = "image: clients\nlimits: {cpus: 1, memory: 768MiB, disk: 1GiB, sent: 3GiB}\nwatch: {sent: 3GiB}\n"
)

// clientsDriver chooses the driver in SLUICE_TEST_CLIENTS_DRIVER, if that is set.
func clientsDriver(s *shell) {
	if name := os.Getenv("SLUICE_TEST_CLIENTS_DRIVER"); name != "" {
		s.driver = driver(name)
	}
}

// newMatrix uses clientsDriver, unless an option names another.
func newMatrix(t *testing.T, more string, options ...option) matrix {
	t.Helper()
	m := matrix{newShell(t, append([]option{clientsDriver}, options...)...), http.NewServeMux()}
	secure := &tls.Config{Certificates: m.service.secure.TLS.Certificates, MinVersion: tls.VersionTLS12}
	web := httptest.NewUnstartedServer(m.mux)
	web.TLS = secure.Clone()
	web.TLS.NextProtos = []string{"h2", "http/1.1"}
	web.StartTLS()
	t.Cleanup(web.Close)
	m.mux.HandleFunc("/own/socket", echoSocket)
	for i, address := range []string{web.Listener.Addr().String(), startGRPC(t, grpc.Creds(credentials.NewTLS(secure))), startGRPC(t)} {
		m.moreHosts += fmt.Sprintf("  \"other.test:%d\": {address: %q, ca: %q}\n", 7000+i, address, m.service.ca)
	}
	m.credentials = "  own: {from: {env: BILLING_TOKEN}, for: ['" + matrixURL + "/own/**', 'https://other.test:7001', 'http://other.test:7002']}\n"
	m.configure(fmt.Sprintf("images: {clients: %q}\n%s", clientsImage(t), more))
	return m
}

func (m matrix) serve(path, content string) {
	m.mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) })
}

// echoSocket speaks first, with the Authorization header that it got, and then echoes.
func echoSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{EnableCompression: true}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	kind, message := websocket.TextMessage, []byte("hello "+r.Header.Get("Authorization"))
	for err == nil && conn.WriteMessage(kind, message) == nil {
		kind, message, err = conn.ReadMessage()
	}
}

func startGRPC(t *testing.T, options ...grpc.ServerOption) (address string) {
	t.Helper()
	listener := httptest.NewUnstartedServer(nil).Listener
	server := grpc.NewServer(append(options, grpc.UnknownServiceHandler(echoCall))...)
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// echoCall answers each message at once. To "who" it says what Authorization it got,
// and at "stop" it ends the call.
func echoCall(_ any, stream grpc.ServerStream) error {
	if method, _ := grpc.MethodFromServerStream(stream); strings.HasSuffix(method, "/Missing") {
		return grpcstatus.Error(codes.NotFound, "no such thing")
	}
	for count := 0; ; count++ {
		var message wrapperspb.StringValue
		err := stream.RecvMsg(&message)
		if errors.Is(err, io.EOF) || message.GetValue() == "stop" {
			stream.SetTrailer(metadata.Pairs("count", fmt.Sprint(count)))
			return nil
		}
		if message.GetValue() == "who" {
			message.Value = strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), "")
		}
		if err == nil {
			err = stream.SendMsg(&message)
		}
		if err != nil {
			return err
		}
	}
}
