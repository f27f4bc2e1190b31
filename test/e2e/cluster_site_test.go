//go:build integration && full

package e2e

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/bucket/s3"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/external"
	"github.com/sluice-run/sluice/internal/host"
	"github.com/sluice-run/sluice/internal/store"
)

// composed is a service of docker-compose.yml.
type composed struct {
	Image       string                    `json:"image"`
	Hostname    string                    `json:"hostname"`
	Command     []string                  `json:"command"`
	Entrypoint  []string                  `json:"entrypoint"`
	Environment map[string]string         `json:"environment"`
	Grace       string                    `json:"stop_grace_period"`
	Volumes     []struct{ Source string } `json:"volumes"`
	Ports       []struct{}                `json:"ports"`
}

// compose returns the services as Docker Compose reads them. It needs no engine.
func (s *shell) compose() map[string]composed {
	s.t.Helper()
	program, err := exec.LookPath("docker-compose")
	if err != nil {
		s.t.Fatal("this test needs docker-compose on the PATH; conda-forge has it")
	}
	file, err := filepath.Abs("../../docker-compose.yml")
	must(s.t, err)
	cmd := s.command(program, "--env-file", os.DevNull, "--file", file, "config", "--format", "json")
	cmd.Env = append(cmd.Env, "MINIO_PASSWORD="+rand.Text(), "POSTGRES_PASSWORD="+rand.Text(), "SLUICE_STORAGE_KEY="+rand.Text()+rand.Text())
	stdout, warnings := s.spawn(cmd).exits(0)
	equal(s.t, "Compose's warnings", warnings, "")
	return decode[struct{ Services map[string]composed }](s.t, stdout).Services
}

func TestTheComposeFileFitsWhatIsBuiltAndTested(t *testing.T) {
	parallel(t)
	services := newShell(t, ownServer).compose()
	cfg, err := config.Load("../../deploy/sluice.yml")
	must(t, err)
	pinned := func(pattern string) string {
		return regexp.MustCompile(pattern).FindStringSubmatch(readFile(t, "../../go.mod"))[1]
	}
	version := pinned(`go.temporal.io/server v(\S+)`)
	equal(t, "Temporal's images", []string{services["temporal"].Image, services["schema"].Image}, []string{"temporalio/server:" + version, "temporalio/admin-tools:" + version})
	contains(t, readFile(t, "../../Dockerfile"), "FROM golang:"+pinned(`\ngo (\d+\.\d+)`)+"-")
	equal(t, "where Sluice looks", []string{cfg.Temporal.Address, cfg.Temporal.Namespace},
		[]string{services["namespace"].Environment["TEMPORAL_ADDRESS"], services["namespace"].Environment["TEMPORAL_NAMESPACE"]})
	contains(t, strings.Join(services["minio"].Entrypoint, " "), "/data/"+cfg.Storage.Bucket+" ", "--address "+strings.TrimPrefix(cfg.Storage.URL, "http://minio"))
	equal(t, "the workers share the host", cfg.Sandbox.Capacity.Memory > 0, true)
	var machines, volumes []string
	for _, name := range slices.Sorted(maps.Keys(services)) {
		service := services[name]
		equal(t, "the ports that "+name+" publishes", len(service.Ports), 0)
		if service.Image == "sluice" && service.Command[0] != "setup" {
			machines = append(machines, service.Hostname)
			for _, volume := range service.Volumes {
				equal(t, "another machine has the volume "+volume.Source, slices.Contains(volumes, volume.Source), false)
				volumes = append(volumes, volume.Source)
			}
		}
		if grace, _ := time.ParseDuration(service.Grace); slices.Equal(service.Command, []string{"worker"}) && grace <= cfg.Cluster.Drain+time.Minute {
			t.Errorf("%s would be killed after %s, while it drains", name, grace)
		}
	}
	equal(t, "the machines", machines, []string{"server-1", "server-2", "worker-1", "worker-2", "worker-3"})
}

// site is the arrangement of docker-compose.yml, as processes of this machine. Its
// Temporal also wants mTLS and an API key.
type site struct {
	*shell
	services map[string]composed
	// settings is deploy/sluice.yml, with this machine's addresses. data is MinIO's folder.
	settings, data string
	minio          *job
}

// daemon starts a program that runs until the test ends.
func (s *shell) daemon(name string, stop syscall.Signal, cmd *exec.Cmd) *job {
	s.t.Helper()
	// Unlike a command, it may outlast patience.
	lasting := exec.CommandContext(context.Background(), cmd.Path, cmd.Args[1:]...)
	lasting.Dir, lasting.Env, lasting.SysProcAttr, lasting.WaitDelay = cmd.Dir, cmd.Env, cmd.SysProcAttr, cmd.WaitDelay
	lasting.SysProcAttr.Pdeathsig = syscall.SIGKILL
	j := s.spawn(lasting)
	s.t.Cleanup(func() {
		if j.cmd.ProcessState == nil {
			_, _, _ = j.cmd.Process.Signal(syscall.SIGCONT), j.cmd.Process.Signal(stop), j.cmd.Wait()
		}
		if log := j.stderr.String(); s.t.Failed() {
			s.t.Logf("the end of the log of %s:\n%s", name, log[max(0, len(log)-4000):])
		}
	})
	return j
}

func (s *shell) startSite() *site {
	s.t.Helper()
	c := &site{shell: s, services: s.compose(), settings: readFile(s.t, "../../deploy/sluice.yml")}
	cfg, err := config.Load("../../deploy/sluice.yml")
	must(s.t, err)
	s.env["TEMPORAL_KEY"] = rand.Text()
	cert, key := filepath.Join(s.dir, "temporal.pem"), filepath.Join(s.dir, "temporal-key.pem")
	certifyBothEnds(s.t, cert, key)
	for old, now := range map[string]string{
		cfg.Temporal.Address: c.startTemporal(cfg.Temporal.Namespace, cert, key),
		cfg.Storage.URL:      c.startMinIO(cfg.Storage.Bucket),
		"\nsandbox:":         "\n# sandbox:", // the shell has its own
		"tls: false":         fmt.Sprintf("api_key: {env: TEMPORAL_KEY}\n  tls: {cert: %q, key: %q, ca: %[1]q, server_name: temporal.test}", cert, key),
	} {
		equal(s.t, "how often deploy/sluice.yml has "+old, strings.Count(c.settings, old), 1)
		c.settings = strings.Replace(c.settings, old, now, 1)
	}
	return c
}

func certifyBothEnds(t *testing.T, certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	self := &x509.Certificate{Subject: pkix.Name{CommonName: "temporal.test"}, DNSNames: []string{"temporal.test"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, self, self, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	writeFile(t, certFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), 0o644)
	writeFile(t, keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})), 0o600)
}

func (c *site) startTemporal(namespace, cert, key string) (address string) {
	program := os.Getenv("SLUICE_TEST_TEMPORAL")
	if program == "" {
		program = filepath.Join(c.dir, "temporal")
		build := exec.CommandContext(c.t.Context(), "go", "build", "-tags", "integration,full", "-ldflags=-s -w", "-o", program, "../temporal")
		c.spawn(build).exits(0)
	}
	db := c.startPostgres()
	var listen []string
	for range 5 {
		listen = append(listen, freeAddress(c.t))
	}
	cmd := c.command(program, "-listen", strings.Join(listen, ","), "-postgres", "admin:"+db.password+"@"+db.address, "-namespace", namespace, "-cert", cert, "-key", key)
	cmd.Env = append(cmd.Env, "API_KEY="+c.env["TEMPORAL_KEY"], "USER=temporal")
	server := c.daemon("Temporal", syscall.SIGKILL, cmd)
	eventually(c.t, "Temporal", func() bool { return strings.Contains(server.stdout.String(), "ready\n") })
	return listen[0]
}

func (c *site) startMinIO(bucket string) (url string) {
	program, err := exec.LookPath("minio")
	if err != nil {
		c.t.Fatal("this test needs minio on the PATH; conda-forge has it")
	}
	c.data = filepath.Join(c.dir, "minio")
	must(c.t, os.MkdirAll(filepath.Join(c.data, bucket), 0o700))
	address := freeAddress(c.t)
	cmd := c.command(program, "server", c.data, "--address", address)
	equal(c.t, "MinIO's check for updates", c.services["minio"].Environment["MINIO_UPDATE"], "off")
	for name, value := range c.services["minio"].Environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, "MINIO_CI_CD=1") // or it refuses the root disk
	c.minio = c.daemon("MinIO", syscall.SIGKILL, cmd)
	eventually(c.t, "MinIO", func() bool {
		request, _ := http.NewRequestWithContext(c.t.Context(), http.MethodGet, "http://"+address+"/minio/health/cluster", nil)
		reply, err := http.DefaultClient.Do(request)
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
	return "http://" + address
}

// machine is a server or a worker. Its shell has a state folder of its own.
type machine struct {
	*shell
	name    string
	process *job
}

// prepare returns a machine that has not started. Its secret for "billing" is its own,
// so that the service can tell who sent what.
func (c *site) prepare(name string) *machine {
	own := *c.shell
	own.home, own.env = filepath.Join(c.dir, name), maps.Clone(c.env)
	maps.Copy(own.env, c.services[name].Environment)
	own.env["SLUICE_HOME"], own.env["SLUICE_NAME"], own.env["BILLING_TOKEN"] = own.home, c.services[name].Hostname, c.secret+"-"+name
	watch(own.home)
	return &machine{shell: &own, name: name}
}

func (c *site) boot(name string) *machine {
	c.t.Helper()
	m := c.prepare(name)
	// No worker is left to end a sandbox of one that was killed.
	c.t.Cleanup(m.destroySandboxes)
	m.process = m.daemon(name, syscall.SIGKILL, m.command("sluice", c.services[name].Command...))
	eventually(c.t, name, func() bool {
		log := m.process.stderr.String()
		if strings.Contains(log, "sluice: ") {
			c.t.Fatalf("%s did not start", name)
		}
		return strings.Contains(log, "msg=serving")
	})
	return m
}

func (m *machine) destroySandboxes() {
	dirs, _ := filepath.Glob(filepath.Join(m.home, "live", "*", "sandbox"))
	spares, _ := filepath.Glob(filepath.Join(m.home, store.SparesDir, "*"))
	for _, dir := range append(dirs, spares...) {
		must(m.t, host.New().At(dir).Destroy())
	}
}

func (m *machine) signal(signal syscall.Signal) { must(m.t, m.process.cmd.Process.Signal(signal)) }

// die is the loss of the machine, with its disk.
func (m *machine) die() {
	m.signal(syscall.SIGKILL)
	m.process.exits(-1)
	m.destroySandboxes()
	must(m.t, os.RemoveAll(m.home))
}

// intruder returns a client with full access to Temporal, and to nothing else.
func (c *site) intruder() client.Client {
	cfg, err := config.Load(c.env["SLUICE_CONFIG"])
	must(c.t, err)
	temporal, err := external.Dial(c.t.Context(), *cfg.Temporal, config.Env{"TEMPORAL_KEY=" + c.env["TEMPORAL_KEY"]}, slog.New(slog.DiscardHandler))
	must(c.t, err)
	c.t.Cleanup(temporal.Close)
	return temporal
}

func TestMinIOTakesObjectsInPartsAndListsThemInPages(t *testing.T) {
	parallel(t)
	s := newShell(t, ownServer)
	c := &site{shell: s, services: s.compose()}
	login := c.services["minio"].Environment
	objects, err := bucket.Encrypted(s3.New(s3.Options{URL: c.startMinIO("sluice"), Region: "us-east-1", Bucket: "sluice", Prefix: "a/prefix", HTTP: http.DefaultClient,
		Credentials: credentials.NewStaticCredentialsProvider(login["MINIO_ROOT_USER"], login["MINIO_ROOT_PASSWORD"], "")}), rand.Text()+rand.Text())
	must(t, err)
	must(t, bucket.Probe(t.Context(), objects))

	large := make([]byte, 33<<20)
	_, _ = rand.Read(large)
	must(t, objects.Put(t.Context(), "large", bytes.NewReader(large)))
	got, _, err := bucket.Read(t.Context(), objects, "large")
	must(t, err)
	equal(t, "it came back whole", bytes.Equal(got, large), true)

	var all errgroup.Group
	all.SetLimit(16)
	for i := range 1010 {
		all.Go(func() error { return objects.Put(t.Context(), fmt.Sprintf("many/%04d", i), strings.NewReader("")) })
	}
	must(t, all.Wait())
	entries, err := objects.List(t.Context(), "many", "many/0004")
	must(t, err)
	equal(t, "the listing", fmt.Sprint(len(entries), " from ", entries[0].Key), "1005 from many/0005")
}
