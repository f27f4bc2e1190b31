// Package wasi runs WebAssembly modules as tools. A module is untrusted, even to
// compile, so it is only ever seen by an engine: a confined process, which package
// engine implements. This package is the host's end, and treats it as hostile too.
package wasi

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Argument makes sluice-jail an engine.
const Argument = "wasi"

// What holds for every module.
const (
	MaxModule = 16 << 20
	MaxInput  = 1 << 20
	// MaxReason bounds the account of a failure.
	MaxReason = 4 << 10
	// Overhead is the memory that an engine may use beside the module's own, for
	// compiling, code, tables and stack.
	Overhead = 768 << 20
	// compileTime is many times what the largest honest module takes.
	compileTime = 2 * time.Minute
)

// Limits bound each call. Sizes are in bytes.
type Limits struct {
	Memory int64         `json:"memory"`
	Output int64         `json:"output"`
	Time   time.Duration `json:"time"`
}

// Module is a WASI command. Equal modules share their compiled code.
type Module struct {
	Digest string
	Limits Limits
}

// Result is what came of a call. Its times are by the host's clock.
type Result struct {
	Output []byte
	// Failure says why there is no output. The module may have chosen part of it.
	Failure string
	// Compile is zero if the module was compiled already. Start is how long its
	// instance took to make, and Run how long that ran.
	Compile, Start, Run time.Duration
}

// Bench runs calls one at a time, and keeps the engine of the latest module. So
// however many tools its owner has, they take one process.
type Bench struct {
	command []string
	turn    chan struct{}

	mu     sync.Mutex
	engine *process
	module Module
}

// NewBench returns a bench whose engines are started by a command.
func NewBench(command ...string) *Bench {
	return &Bench{command: command, turn: make(chan struct{}, 1)}
}

// Call gives input to a fresh instance of a module. It calls load only if it has to
// compile. An error is the host's own fault, or the end of ctx.
func (b *Bench) Call(ctx context.Context, m Module, load func() ([]byte, error), input []byte) (Result, error) {
	if len(input) > MaxInput {
		return Result{Failure: fmt.Sprintf("the input is over the limit of %d MiB", MaxInput>>20)}, nil
	}
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return Result{}, context.Cause(ctx)
	}
	var result Result
	engine, err := b.engineFor(ctx, m, load, &result)
	if err == nil {
		err = engine.call(ctx, m.Limits, input, &result)
	}
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	if reason, ok := errors.AsType[failure](err); ok {
		result.Failure, err = string(reason), nil
	}
	return result, err
}

// failure is the module's fault.
type failure string

func (f failure) Error() string { return string(f) }

func (b *Bench) engineFor(ctx context.Context, m Module, load func() ([]byte, error), result *Result) (*process, error) {
	b.mu.Lock()
	engine, same := b.engine, b.module == m
	b.mu.Unlock()
	if engine != nil && same && !engine.ended() {
		return engine, nil
	}
	b.Rest()
	code, err := load()
	if err != nil {
		return nil, err
	}
	if len(code) > MaxModule {
		return nil, failure(fmt.Sprintf("the module is over the limit of %d MiB", MaxModule>>20))
	}
	began := time.Now()
	if engine, err = start(b.command); err != nil {
		return nil, err
	}
	b.mu.Lock()
	b.engine, b.module = engine, m
	b.mu.Unlock()
	if err = engine.compile(ctx, m.Limits, code); err != nil {
		engine.kill()
	}
	result.Compile = time.Since(began)
	return engine, err
}

// Rest ends the engine, and any call that it has. The next call starts another.
func (b *Bench) Rest() {
	b.mu.Lock()
	engine := b.engine
	b.engine = nil
	b.mu.Unlock()
	if engine != nil {
		engine.kill()
	}
}
