// Command sluice-jail confines itself and then becomes a VMM or a container
// runtime, or runs a WebAssembly tool. Sluice starts it; it is of no use by hand.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/sluice-run/sluice/internal/jail"
	"github.com/sluice-run/sluice/internal/wasi"
	"github.com/sluice-run/sluice/internal/wasi/engine"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sluice-jail:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 1 && args[0] == wasi.Argument {
		return engine.Serve(context.Background(), os.Stdin, os.Stdout)
	}
	return jail.Run(args)
}
