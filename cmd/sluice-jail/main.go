// Command sluice-jail confines itself and then becomes a VMM or a container
// runtime. Sluice starts it; it is of no use by hand.
package main

import (
	"fmt"
	"os"

	"github.com/sluice-run/sluice/internal/jail"
)

func main() {
	if err := jail.Run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sluice-jail:", err)
		os.Exit(1)
	}
}
