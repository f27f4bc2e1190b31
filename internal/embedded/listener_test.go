//go:build integration

package embedded

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

func TestEveryListenerIsOnLoopbackAndGuarded(t *testing.T) {
	_, err := shared.UI()
	must(t, err)
	other := t.TempDir()
	must(t, createKeys(other))

	sockets := listeningSockets(t)
	if len(sockets) != len(services) || !slices.Contains(sockets, readFile(t, shared.dir, addressFile)) {
		t.Fatalf("listening on %v, want one socket per service, and none for the UI", sockets)
	}
	for _, address := range sockets {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			t.Errorf("%s is not a TCP listener on loopback", address)
			continue
		}
		for name, creds := range map[string]credentials.TransportCredentials{
			"plaintext":                          insecure.NewCredentials(),
			"no certificate":                     operatorCredentials(t, shared.dir, ""),
			"another installation's certificate": operatorCredentials(t, shared.dir, other),
		} {
			if code := checkHealth(t, address, creds); code != codes.Unavailable {
				t.Errorf("%s answered %v to a client with %s", address, code, name)
			}
		}
		if code := checkHealth(t, address, operatorCredentials(t, shared.dir, shared.dir)); code != codes.OK {
			t.Errorf("%s answered %v to the right certificate", address, code)
		}
	}
}

func TestCloseLeavesNoListener(t *testing.T) {
	before := listeningSockets(t)
	s := startServer(t, t.TempDir())
	_, err := s.UI()
	must(t, err)
	must(t, s.Close())
	if after := listeningSockets(t); !slices.Equal(before, after) {
		t.Errorf("listening on %v before Start and on %v after Close", before, after)
	}
}

// operatorCredentials trusts the authority in caDir and presents the client
// certificate in certDir, if one is given, whichever authority the server asks for.
func operatorCredentials(t *testing.T, caDir, certDir string) credentials.TransportCredentials {
	t.Helper()
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(readFile(t, caDir, "ca.pem")))
	if certDir != "" {
		pair, err := tls.LoadX509KeyPair(filepath.Join(certDir, "client.pem"), filepath.Join(certDir, "client-key.pem"))
		must(t, err)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return credentials.NewTLS(config)
}

func dialGRPC(t *testing.T, address string, creds credentials.TransportCredentials) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(creds))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func checkHealth(t *testing.T, address string, creds credentials.TransportCredentials) codes.Code {
	t.Helper()
	_, err := health.NewHealthClient(dialGRPC(t, address, creds)).Check(testContext(t), &health.HealthCheckRequest{})
	return status.Code(err)
}

// listeningSockets asks the kernel where this process listens. A TCP socket on
// IPv4 is given as host:port, and any other with its table's name in front.
func listeningSockets(t *testing.T) []string {
	t.Helper()
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	must(t, err)
	ours := map[string]bool{}
	for _, fd := range descriptors {
		if target, err := os.Readlink(fd); err == nil {
			ours[target] = true
		}
	}
	const stateListen = "0A"
	var found []string
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		rows, err := os.ReadFile("/proc/net/" + table)
		if errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(table, "6") {
			continue // a kernel without IPv6
		}
		must(t, err)
		for row := range strings.Lines(string(rows)) {
			fields := strings.Fields(row)
			local, state, inode := fields[1], fields[3], fields[9]
			switch {
			case !ours["socket:["+inode+"]"], strings.HasPrefix(table, "tcp") && state != stateListen:
			case table == "tcp":
				found = append(found, parseProcAddress(t, local))
			default:
				found = append(found, table+" "+local)
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// parseProcAddress turns 0100007F:1F90 into 127.0.0.1:8080.
func parseProcAddress(t *testing.T, text string) string {
	t.Helper()
	hostHex, portHex, _ := strings.Cut(text, ":")
	host, err := hex.DecodeString(hostHex)
	must(t, err)
	port, err := strconv.ParseUint(portHex, 16, 16)
	must(t, err)
	var ip [4]byte
	binary.NativeEndian.PutUint32(ip[:], binary.BigEndian.Uint32(host))
	return netip.AddrPortFrom(netip.AddrFrom4(ip), uint16(port)).String()
}
