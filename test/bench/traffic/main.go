// Command traffic measures the gate beside plain proxies and a plain network.
// docs/performance.md has the method.
package main

import (
	"log"
	"os"

	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == proxyCommand {
		log.Fatal(serveProxy(os.Args[2], os.Args[3]))
	}
	rig.Main(
		rig.Bench{Name: "download", Run: staged(download)},
		rig.Bench{Name: "requests", Run: staged(requests)},
		rig.Bench{Name: "npm", Run: staged(npmInstall)},
		rig.Bench{Name: "go", Run: staged(goDownload)},
	)
}
