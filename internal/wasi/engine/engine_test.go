package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/wasi"
)

func TestMain(m *testing.M) {
	var err error
	switch os.Args[len(os.Args)-1] {
	case "engine":
		err = Serve(context.Background(), os.Stdin, os.Stdout)
	case "confined":
		err = tryConfined()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var usual = wasi.Limits{Memory: 64 << 20, Output: 64 << 10, Time: time.Minute}

type tool struct {
	t      *testing.T
	bench  *wasi.Bench
	code   []byte
	module wasi.Module
}

func newTool(t *testing.T, code []byte, limits wasi.Limits) tool {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	bench := wasi.NewBench(self, "engine")
	t.Cleanup(bench.Rest)
	return tool{t, bench, code, wasi.Module{Digest: t.Name(), Limits: limits}}
}

// want checks that the output, or else the failure, has some text.
func (o tool) want(input, text string) wasi.Result {
	o.t.Helper()
	r, err := o.bench.Call(o.t.Context(), o.module, func() ([]byte, error) { return o.code, nil }, []byte(input))
	if got := string(r.Output) + r.Failure; err != nil || !strings.Contains(got, text) {
		o.t.Errorf("%.60s gave %.300q and %v, want %q", input, got, err, text)
	}
	return r
}

func probe(tb testing.TB) []byte {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "probe.wasm")
	cmd := exec.CommandContext(tb.Context(), "go", "build", "-o", path, "../testdata/probe")
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("%v: %s", err, out)
	}
	code, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return code
}

func TestP1EachCallGetsAFreshInstanceWithOnlyItsInput(t *testing.T) {
	o := newTool(t, probe(t), usual)
	first := o.want(`{"do": "count", "text": "a b c"}`, "3 words, in call 1")
	own := filepath.Join(t.TempDir(), "own")
	if err := os.WriteFile(own, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	o.want(`{"do": "look", "text": "`+own+`"}`, "variables 0, root false, file false")
	o.want(`not JSON`, "exited with status 3\ninvalid character")
	o.want(`{"do": "grow"}`, "out of memory")
	o.want(`{"do": "flood"}`, "printed more than its limit of 65536 bytes")
	o.want(strings.Repeat(" ", wasi.MaxInput+1), "the input is over the limit")
	last := o.want(`{"do": "count"}`, "0 words, in call 1")
	if first.Compile == 0 || last.Compile != 0 || last.Start == 0 || last.Run == 0 {
		t.Errorf("the first call took %+v, and the last %+v", first, last)
	}
}

func section(id byte, content ...byte) []byte {
	return append(binary.AppendUvarint([]byte{id}, uint64(len(content))), content...)
}

// command assembles a module whose _start has a body. Its other sections, in more,
// are those that go between the functions and the exports.
func command(body []byte, more ...[]byte) []byte {
	return assemble(slices.Concat([]byte{0}, body, []byte{0x0b}), more...)
}

// withLocals has a few bytes, and costs the compiler something for each of many variables.
func withLocals(count []byte) []byte {
	return assemble(slices.Concat([]byte{1}, count, []byte{0x7e, 0x0b}))
}

func assemble(body []byte, more ...[]byte) []byte {
	return slices.Concat([]byte("\x00asm\x01\x00\x00\x00"), section(1, 1, 0x60, 0, 0), section(3, 1, 0), slices.Concat(more...),
		section(7, []byte("\x01\x06_start\x00\x00")...), section(10, append(binary.AppendUvarint([]byte{1}, uint64(len(body))), body...)...))
}

var spin = command([]byte{0x03, 0x40, 0x0c, 0, 0x0b}) // loop, br 0, end

func TestP10AHostileModuleCostsOnlyItsOwnCall(t *testing.T) {
	brief := usual
	brief.Time = 200 * time.Millisecond
	huge := binary.AppendUvarint(nil, 1<<27)
	for name, c := range map[string]struct {
		code   []byte
		limits wasi.Limits
		want   string
	}{
		"a loop":          {spin, brief, "time limit of 200ms"},
		"a trap":          {command([]byte{0}), usual, "trapped: wasm error: unreachable"},
		"no end of calls": {command([]byte{0x10, 0}), usual, "stack overflow"},
		"a large memory":  {command(nil, section(5, 1, 0, 0x81, 0x08)), usual, "over limit of 1024 pages"},
		"a huge table":    {command(nil, section(4, append([]byte{1, 0x70, 0}, huge...)...)), usual, "more memory than its engine may have"},
		"a huge function": {withLocals(huge), usual, "more memory than its engine may have"},
		"a library":       {[]byte("\x00asm\x01\x00\x00\x00"), usual, "not a WASI command"},
		"text":            {[]byte("version 1"), usual, "does not compile"},
		"too large":       {make([]byte, wasi.MaxModule+1), usual, "over the limit of 16 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newTool(t, c.code, c.limits)
			o.want("{}", c.want)
			o.code, o.module = command(nil), wasi.Module{Digest: "honest", Limits: usual}
			if r := o.want("{}", ""); r.Failure != "" {
				t.Errorf("the next call failed: %s", r.Failure)
			}
		})
	}
}

func TestACallEndsWithItsContext(t *testing.T) {
	o := newTool(t, spin, wasi.Limits{Memory: 1 << 20, Time: time.Hour})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := o.bench.Call(ctx, o.module, func() ([]byte, error) { return o.code, nil }, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the call ended with %v", err)
	}
}

// tryConfined makes the calls that the filter is there to refuse. Each is harmless if it works.
func tryConfined() error {
	self, err := os.Executable()
	if err = errors.Join(err, confine(256<<20)); err != nil {
		return err
	}
	_, open := unix.Open(self, unix.O_RDONLY, 0)
	_, socket := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	_, memory := unix.Mmap(-1, 0, 1<<30, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	fmt.Println(open, socket, unix.Exec("/no/such/program", nil, nil), unix.Kill(os.Getpid(), 0), unix.Tgkill(1<<30, 1<<30, 0),
		unix.Tgkill(os.Getpid(), os.Getpid(), 0), memory)
	return nil
}

func TestP1AnEngineCanOpenNothing(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), os.Args[0], "confined").CombinedOutput()
	if want := strings.Repeat("operation not permitted ", 5) + "<nil> cannot allocate memory\n"; err != nil || string(out) != want {
		t.Errorf("the confined process printed %q and ended with %v", out, err)
	}
}

// BenchmarkStart reports what a call reports.
func BenchmarkStart(b *testing.B) {
	self, _ := os.Executable()
	for name, code := range map[string][]byte{"empty": command(nil), "go": probe(b)} {
		b.Run(name, func(b *testing.B) {
			bench := wasi.NewBench(self, "engine")
			defer bench.Rest()
			var compile time.Duration
			var starts, runs []time.Duration
			for b.Loop() {
				r, err := bench.Call(b.Context(), wasi.Module{Limits: usual}, func() ([]byte, error) { return code, nil }, []byte(`{"do": "count"}`))
				if err != nil || r.Failure != "" {
					b.Fatal(err, r.Failure)
				}
				compile, starts, runs = compile+r.Compile, append(starts, r.Start), append(runs, r.Run)
			}
			for unit, times := range map[string][]time.Duration{"compile-ms": {compile}, "median-start-ms": starts, "median-run-ms": runs} {
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1000, unit)
			}
			b.ReportMetric(float64(len(code)), "module-bytes")
		})
	}
}
