// Package engine is the process that compiles and runs one WebAssembly module, with
// wazero. It confines itself before it reads the module.
package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"

	"github.com/sluice-run/sluice/internal/wasi"
)

const (
	pageSize = 64 << 10
	entry    = "_start"
)

type engine struct {
	limits  wasi.Limits
	runtime wazero.Runtime
	module  wazero.CompiledModule
}

// Serve answers the host until in ends. The process is of no other use afterwards.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	var e engine
	settings, err := wasi.ReadFrame(in, wasi.MaxReason)
	if err == nil {
		err = json.Unmarshal(settings, &e.limits)
	}
	if err == nil {
		err = confine(e.limits.Memory + wasi.Overhead)
	}
	if err != nil {
		return err
	}
	code, err := wasi.ReadFrame(in, wasi.MaxModule)
	if err != nil {
		return err
	}
	if fault := e.compile(ctx, code); fault != nil {
		return wasi.WriteFrames(out, reason(fault))
	}
	for err = wasi.WriteFrames(out, nil); err == nil; {
		var input []byte
		if input, err = wasi.ReadFrame(in, wasi.MaxInput); err == nil {
			err = e.call(ctx, input, out)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func reason(err error) []byte { return []byte(err.Error())[:min(len(err.Error()), wasi.MaxReason)] }

func (e *engine) compile(ctx context.Context, code []byte) (err error) {
	config := wazero.NewRuntimeConfig().WithMemoryLimitPages(uint32(e.limits.Memory / pageSize)).WithDebugInfoEnabled(false)
	e.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	if _, err := wasi_snapshot_preview1.Instantiate(ctx, e.runtime); err != nil {
		return err
	}
	if e.module, err = e.runtime.CompileModule(ctx, code); err != nil {
		return fmt.Errorf("the module does not compile: %w", err)
	}
	if e.module.ExportedFunctions()[entry] == nil {
		return errors.New("the module is not a WASI command, as it exports no " + entry + "; build it as a program for wasip1")
	}
	return nil
}

// call gives a new instance its input. wazero's defaults give it nothing else: no
// files, sockets, arguments or variables, and a made-up clock and random numbers.
func (e *engine) call(ctx context.Context, input []byte, out io.Writer) error {
	var memory mapping
	defer memory.Free() // an instance that fails to start does not
	ctx = experimental.WithMemoryAllocator(ctx, &memory)
	stdout, stderr := &bounded{room: e.limits.Output, strict: true}, &bounded{room: wasi.MaxReason / 2}
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions().WithArgs("tool").
		WithStdin(bytes.NewReader(input)).WithStdout(stdout).WithStderr(stderr)
	instance, err := e.runtime.InstantiateModule(ctx, e.module, config)
	if err != nil {
		return wasi.WriteFrames(out, reason(fmt.Errorf("the module does not start: %w", err)))
	}
	defer func() { _ = instance.Close(ctx) }() // it holds only memory
	if err := wasi.WriteFrames(out, nil); err != nil {
		return err
	}
	_, err = instance.ExportedFunction(entry).Call(ctx)
	exit, exited := errors.AsType[*sys.ExitError](err)
	var what string
	switch {
	case stdout.over:
		what = fmt.Sprintf("the module printed more than its limit of %d bytes", e.limits.Output)
	case err == nil || exited && exit.ExitCode() == 0:
		return wasi.WriteFrames(out, nil, stdout.data)
	case exited:
		what = fmt.Sprintf("the module exited with status %d", exit.ExitCode())
	default:
		what, _, _ = strings.Cut("the module trapped: "+err.Error(), "\n")
	}
	return wasi.WriteFrames(out, reason(errors.New(strings.TrimSpace(what+"\n"+string(stderr.data)))))
}

// bounded keeps what fits. If it is strict, more than that ends the instance.
type bounded struct {
	data         []byte
	room         int64
	strict, over bool
}

func (b *bounded) Write(p []byte) (int, error) {
	fits := min(int64(len(p)), b.room)
	b.data, b.room = append(b.data, p[:fits]...), b.room-fits
	if b.over = fits < int64(len(p)); b.over && b.strict {
		panic(sys.NewExitError(1)) // as wazero's own proc_exit does
	}
	return len(p), nil
}
