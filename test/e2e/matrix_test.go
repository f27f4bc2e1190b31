//go:build integration && full

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/journal"
)

const anyRequest = withClients + "credentials: [own]\nscope: {allow: [{http: '* https://api.test'}, {http: '* https://other.test:*'}, {http: '* http://other.test:*'}]}"

func TestClientsFetchOverHTTPS(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"curl": `test "$(curl -fsS -o /dev/null -w '%{http_version}' https://api.test/first)" = 2; curl -fsS --http1.1 $url`,
		"wget": `wget -O- $url`,
		"python": `python3 -c 'import ssl, sys, urllib.request as r
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(r.urlopen(sys.argv[1], context=strict).read().decode())' $url`,
		"node": `node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' $url`,
		"java": `cat >/tmp/Get.java <<'END'
import java.net.*;
import java.net.http.*;
class Get {
  public static void main(String[] args) throws Exception {
    new URL("https://api.test/first").openStream().close();
    var request = HttpRequest.newBuilder(URI.create(args[0])).build();
    System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
  }
}
END
java /tmp/Get.java $url`,
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			m := newMatrix(t, "")
			id := m.run(0, anyRequest+oneStep("url=https://api.test/page\n"+script)).ID
			contains(t, m.rawOutput(id), "served GET https://api.test/page")
		})
	}
}

func TestClientsGitWithLFS(t *testing.T) {
	parallel(t)
	m := newMatrix(t, "")
	large := strings.Repeat("large file\n", 300_000)
	oid := fmt.Sprintf("%x", sha256.Sum256([]byte(large)))
	m.commit("Add a large file", map[string]string{
		".gitattributes": "*.bin filter=lfs -text\n", ".lfsconfig": "[lfs]\n\turl = " + matrixURL + "/lfs\n",
		"large.bin": fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", oid, len(large)),
	})
	m.serveRepo("lib.git")
	m.git("reset", "-q", "--hard", "HEAD~")
	m.serve("GET /objects/"+oid, large)
	m.mux.HandleFunc("POST /lfs/objects/batch", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
		_, _ = fmt.Fprintf(w, `{"objects": [{"oid": %q, "size": %d, "actions": {"download": {"href": "%s/objects/%[1]s"}}}]}`, oid, len(large), matrixURL)
	})
	id := m.run(0, anyRequest+oneStep("git clone https://api.test/git/lib.git /tmp/lib; sha256sum /tmp/lib/large.bin")).ID
	contains(t, m.rawOutput(id), oid+"  /tmp/lib/large.bin")
}

func TestClientsCargoAndMaven(t *testing.T) {
	parallel(t)
	m := newMatrix(t, fmt.Sprintf("packages: {cargo: [%s/index, %[1]s/crates], maven: [%[1]s/maven]}", matrixURL))
	writeFile(t, filepath.Join(m.dir, "dep-1.0.0/Cargo.toml"), "[package]\nname = 'dep'\nversion = '1.0.0'\n", 0o644)
	writeFile(t, filepath.Join(m.dir, "dep-1.0.0/src/lib.rs"), "pub const N: u8 = 7;\n", 0o644)
	onHost(t, m.dir, "tar", "-czf", "dep.crate", "dep-1.0.0")
	crate := readFile(t, filepath.Join(m.dir, "dep.crate"))
	m.serve("/index/config.json", `{"dl": "`+matrixURL+`/crates"}`)
	m.serve("/index/3/d/dep", fmt.Sprintf(`{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))))
	m.serve("/crates/dep/1.0.0/download", crate)
	const parent = "<groupId>com.example</groupId><artifactId>parent</artifactId><version>1</version>"
	m.serve("/maven/com/example/parent/1/parent-1.pom", "<project><modelVersion>4.0.0</modelVersion>"+parent+"<packaging>pom</packaging></project>")
	m.commit("Add two projects", map[string]string{
		"Cargo.toml": "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\ndep = '1'\n", "src/lib.rs": "pub use dep::N;\n",
		"pom.xml":    "<project><modelVersion>4.0.0</modelVersion><parent>" + parent + "</parent><artifactId>app</artifactId></project>",
		".gitignore": "target\nCargo.lock\n",
	})
	id := m.run(0, withClients+"scope: {allow: [packages: cargo, packages: maven], otherwise: deny}"+oneStep("cargo check; mvn -B validate")).ID
	contains(t, m.rawOutput(id), "Checking dep v1.0.0", "BUILD SUCCESS")
}

const talksWebSocket = `python3 -u - <<'END'
import asyncio, os, websockets
async def main():
    async with websockets.connect("wss://other.test:7000/own/socket", open_timeout=None, ping_interval=None) as socket:
        print(await socket.recv())
        for message in "ends as a secret begins: secret", os.urandom(500_000):
            await socket.send(message)
            assert await socket.recv() == message
        await (await socket.ping())
    print("closed with", socket.close_code)
asyncio.run(main())
END`

func TestClientsWebSocket(t *testing.T) {
	parallel(t)
	m := newMatrix(t, "")
	id := m.start(withClients + "credentials: [own]" + oneStep(talksWebSocket))
	ask := m.parked(id, 1)
	contains(t, m.out("approvals", ask.ID), "GET "+matrixURL+"/own/socket", "covers the opening")
	m.out("approve", ask.ID)
	m.wait(0, id)
	equal(t, "the output", m.rawOutput(id), "hello Bearer "+strings.Repeat("*", len(m.secret))+"\nclosed with 1000\n")
	if closed := m.records(id, journal.KindClosed); len(closed) != 1 || closed[0].Sent < 500_000 || closed[0].Received < 500_000 {
		t.Errorf("recorded %s", encode(t, closed))
	}
	id = m.run(0, withClients+"scope: {allow: [http: GET "+matrixURL+"]}"+oneStep(talksWebSocket)).ID
	equal(t, "the output without a credential", m.rawOutput(id), "hello \nclosed with 1000\n")
}

// withGRPC is a step in Python. Its chat sends each word only once the last has been answered.
func withGRPC(script string) string {
	return oneStep(`python3 -u - <<'END'
import grpc, queue
secure, plain = grpc.secure_channel("other.test:7001", grpc.ssl_channel_credentials()), grpc.insecure_channel("other.test:7002")
codec = (lambda text: bytes([10, len(text)]) + text.encode()), (lambda data: data[2:].decode())
def chat(channel, *words, last=None):
    said = queue.Queue()
    call = channel.stream_stream("/test.Echo/Chat", *codec)(iter(said.get, None))
    for word in words:
        said.put(word)
        print(next(call))
    said.put(last)
    print(list(call), call.code().name, dict(call.trailing_metadata())["count"])
def once(channel, method):
    try:
        print(channel.unary_unary("/test.Echo/" + method, *codec)("only"))
    except grpc.RpcError as e:
        print(e.code().name, e.details().split(": ")[-1][:9])
` + strings.TrimSpace(script) + "\nEND")
}

func TestClientsGRPC(t *testing.T) {
	parallel(t)
	m := newMatrix(t, "")
	id := m.run(0, anyRequest+withGRPC(`
for channel in secure, plain:
    chat(channel, "secret", "who")
    chat(channel, "one", last="stop")
    once(channel, "Once")
    once(channel, "Missing")`)).ID
	equal(t, "the output", m.rawOutput(id), strings.Repeat("secret\nBearer "+strings.Repeat("*", len(m.secret))+"\n[] OK 2\none\n[] OK 1\nonly\nNOT_FOUND no such t\n", 2))

	// A stream is approved as an opening, and a single message with its content.
	id = m.start(withClients + withGRPC(`chat(secure, "one", "two"); once(secure, "Once"); once(secure, "Denied")`))
	stream := m.parked(id, 1)
	m.out("approve", stream.ID)
	single := m.parked(id, 2)
	m.out("approve", single.ID)
	m.out("deny", m.parked(id, 3).ID)
	m.wait(0, id)
	equal(t, "what was held", fmt.Sprint(stream.Opening, stream.Body.Size, single.Opening, single.Body.Size), "true 0 false 11")
	equal(t, "the output", m.rawOutput(id), "one\ntwo\n[] OK 2\nonly\nPERMISSION_DENIED denied by\n")
}

func TestClientsAnEventStreamIsSilentForMinutes(t *testing.T) {
	parallel(t)
	m := newMatrix(t, "")
	speak := make(chan struct{})
	m.mux.HandleFunc("/own/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: before\n\n")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-speak:
			_, _ = io.WriteString(w, "data: after\n\n")
		case <-r.Context().Done():
		}
	})
	id := m.start(anyRequest + oneStep("curl -fsSN "+matrixURL+"/own/events"))
	m.printed(id, "data: before")
	idleUntil(time.Now().Add(3 * time.Minute))
	close(speak)
	m.wait(0, id)
	equal(t, "the output", m.rawOutput(id), "data: before\n\ndata: after\n\n")
}

func TestClientsMoveTwoGigabytesInConstantMemory(t *testing.T) {
	parallel(t)
	m := newMatrix(t, "", ownServer)
	const size, mostGrowth = 2 << 30, 100 << 20
	m.mux.HandleFunc("GET /own/bytes/{n}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.CopyN(w, rand.NewChaCha8([32]byte{}), decode[int64](t, r.PathValue("n")))
	})
	m.mux.HandleFunc("PUT /own/bytes", func(w http.ResponseWriter, r *http.Request) {
		n, err := io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprintln(w, n, err)
	})
	peakAfter := func(n int) (peak int) {
		id := m.start(anyRequest + oneStep(fmt.Sprintf(`
curl -fsS -o /dev/null -w '%%{size_download}\n' %s/own/bytes/%d
head -c %[2]d /dev/zero | curl -fsS -T - %[1]s/own/bytes`, matrixURL, n)))
		m.printed(id, fmt.Sprintln(n))
		m.wait(0, id)
		equal(t, "the sizes", m.rawOutput(id), fmt.Sprintf("%d\n%[1]d <nil>\n", n))
		_, err := fmt.Sscan(status(m.serverPID(), "VmHWM"), &peak)
		must(t, err)
		return peak << 10
	}
	// A first task may convert the image, so the server that is measured is the next one.
	peakAfter(1)
	m.out("stop")
	before := peakAfter(1 << 20)
	after := peakAfter(size)
	t.Logf("the server's peak was %d MiB after 1 MiB each way, and %d MiB after 2 GiB", before>>20, after>>20)
	if after-before > mostGrowth {
		t.Error("its memory grows with what it carries")
	}
}

func TestP8NodeIsHeldForLongerThanItsTimeout(t *testing.T) {
	parallel(t)
	m := newMatrix(t, "", aboutTheVM)
	id := m.start(withClients + oneStep(`
node -e 'fetch("https://api.test/node", {method: "POST", body: "x", signal: AbortSignal.timeout(45000)}).then(r => r.text()).then(console.log)'`))
	m.outlast(id, 1, 45*time.Second)
	m.wait(0, id)
	contains(t, m.rawOutput(id), "served POST https://api.test/node")
	m.service.once(t, "/node")
}

func TestClientsNpmWithAScopedName(t *testing.T) {
	parallel(t)
	s := newShell(t, clientsDriver)
	files := filepath.Join(s.dir, "mirror")
	writeFile(t, filepath.Join(files, "package/package.json"), `{"name": "@acme/dep", "version": "1.0.0"}`, 0o644)
	onHost(t, files, "tar", "-czf", "dep.tgz", "package")
	writeFile(t, filepath.Join(files, "@acme/dep"), `{"name": "@acme/dep", "dist-tags": {"latest": "1.0.0"},
		"versions": {"1.0.0": {"name": "@acme/dep", "version": "1.0.0", "dist": {"tarball": "`+matrixURL+`/npm/dep.tgz"}}}}`, 0o644)
	s.useMirror("npm", files, toolchainImage(t, "npm"))
	id := s.run(0, "image: toolchain\nscope: {allow: [packages: npm]}"+oneStep("cd; npm install --no-audit @acme/dep; cat node_modules/@acme/dep/package.json")).ID
	contains(t, s.rawOutput(id), `"name": "@acme/dep"`)
}
