// Command shell is the first process of a bare VM. It mounts the image, and becomes
// a shell that reads commands from the console.
package main

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func main() {
	must(unix.Mount("dev", "/dev", "devtmpfs", 0, ""))
	modules, err := filepath.Glob("/modules/*")
	must(err)
	for _, path := range modules {
		module, err := os.ReadFile(path)
		must(err)
		must(unix.InitModule(module, ""))
	}
	must(unix.Mount("/dev/vda", "/modules", "ext4", unix.MS_RDONLY, ""))
	must(unix.Chroot("/modules"))
	must(unix.Exec("/bin/sh", []string{"sh", "-c", `echo first; while read -r line; do $line; done`}, nil))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
