// Command fakefirecracker stands in for Firecracker 1.16.1 where there is no KVM.
// It serves the part of the API that Sluice uses, refuses what the real program
// refuses, and has a make-believe guest behind its vsock. Under a name that
// begins with "jailer" it stands in for the jailer.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const version = "1.16.1"

func main() {
	name, run := "Firecracker", serve
	if strings.HasPrefix(filepath.Base(os.Args[0]), "jailer") {
		name, run = "Jailer", jail
	}
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		fmt.Printf("%s v%s\n\n", name, version)
		return
	}
	fmt.Fprintln(os.Stderr, "Error:", run())
	os.Exit(1)
}

func listen(path string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "unix", path)
}

func serve() error {
	socket := flag.String("api-sock", "", "the API's socket")
	flag.String("id", "", "the VM's name")
	flag.Parse()
	if *socket == "" || flag.NArg() > 0 {
		return errors.New("give --api-sock, and no other argument")
	}
	listener, err := listen(*socket)
	if err != nil {
		return err
	}
	return (&http.Server{Handler: newMachine(), ReadHeaderTimeout: time.Minute}).Serve(listener)
}

// jail copies the program into its jail, and runs it there as another user.
func jail() error {
	id, base := flag.String("id", "", "the VM's name"), flag.String("chroot-base-dir", "", "the folder of all jails")
	program := flag.String("exec-file", "", "the program to run")
	uid, gid := flag.String("uid", "", "its user"), flag.String("gid", "", "its group")
	flag.Parse()
	user, userErr := strconv.Atoi(*uid)
	group, groupErr := strconv.Atoi(*gid)
	content, readErr := os.ReadFile(*program)
	_, baseErr := os.Stat(*base)
	if err := errors.Join(userErr, groupErr, readErr, baseErr); err != nil {
		return err
	}
	if *id == "" {
		return errors.New("give --id")
	}
	name := filepath.Base(*program)
	root := filepath.Join(*base, name, *id, "root")
	for _, step := range []func() error{
		func() error { return os.MkdirAll(root, 0o700) },
		func() error { return os.WriteFile(filepath.Join(root, name), content, 0o700) },
		func() error { return syscall.Chroot(root) },
		func() error {
			return errors.Join(os.Chdir("/"), os.Chown("/", user, group), os.Chown(name, user, group))
		},
		func() error { return errors.Join(syscall.Setgroups(nil), syscall.Setgid(group), syscall.Setuid(user)) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return syscall.Exec("/"+name, append([]string{"/" + name, "--id", *id}, flag.Args()...), nil)
}
