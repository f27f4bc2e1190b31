// Command sluice-guest is the first process of a Sluice sandbox. Sluice puts it
// there; it is of no use on a host.
package main

import (
	"fmt"
	"os"

	"github.com/sluice-run/sluice/internal/guest"
)

func main() {
	fmt.Fprintln(os.Stderr, "sluice-guest:", guest.Run())
	os.Exit(1)
}
