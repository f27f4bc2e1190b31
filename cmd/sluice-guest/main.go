// Command sluice-guest is the first process of a Sluice sandbox. Under the name
// sluice, it is the steps' way to the host's tools. It is of no use on a host.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluice-run/sluice/internal/guest"
	"github.com/sluice-run/sluice/internal/guest/command"
)

func main() {
	if filepath.Base(os.Args[0]) == "sluice" {
		os.Exit(command.Main(os.Args[1:]))
	}
	fmt.Fprintln(os.Stderr, "sluice-guest:", guest.Run())
	os.Exit(1)
}
