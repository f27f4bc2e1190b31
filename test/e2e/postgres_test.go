//go:build integration && full

package e2e

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// realPostgres is a PostgreSQL on loopback, whose superuser is "admin".
type realPostgres struct {
	s                      *shell
	bin, address, password string
}

func (s *shell) startPostgres() *realPostgres {
	s.t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		s.t.Fatal("this test needs PostgreSQL's initdb; install the package postgresql")
	}
	db := &realPostgres{s: s, bin: filepath.Dir(found[0]), address: freeAddress(s.t), password: rand.Text()}
	dir, err := os.MkdirTemp("", "postgres-")
	must(s.t, err)
	s.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	writeFile(s.t, filepath.Join(dir, "password"), db.password, 0o644)
	// It refuses to run as root.
	var user *syscall.Credential
	if os.Geteuid() == 0 {
		user = &syscall.Credential{Uid: 65534, Gid: 65534}
		must(s.t, os.Chown(dir, 65534, 65534))
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := s.command(filepath.Join(db.bin, program), args...)
		cmd.Dir, cmd.SysProcAttr.Credential = dir, user
		return cmd
	}
	s.spawn(command("initdb", "-D", "data", "-U", "admin", "--pwfile", "password", "-A", "scram-sha-256", "--no-sync")).exits(0)
	host, port, _ := net.SplitHostPort(db.address)
	s.daemon("PostgreSQL", syscall.SIGQUIT, command("postgres", "-D", "data", "-h", host, "-p", port, "-k", dir, "-F"))
	eventually(s.t, "PostgreSQL", func() bool { return db.admits("admin", db.password) })
	return db
}

func (db *realPostgres) psql(user, password, query string) *exec.Cmd {
	cmd := db.s.command(filepath.Join(db.bin, "psql"), "-wAtc", query, "-U", user, "postgresql://"+db.address+"/postgres")
	cmd.Env = append(cmd.Env, "PGPASSWORD="+password)
	return cmd
}

func (db *realPostgres) admits(user, password string) bool {
	return db.psql(user, password, "select 1").Run() == nil
}

func (db *realPostgres) query(query string) string {
	db.s.t.Helper()
	stdout, _ := db.s.spawn(db.psql("admin", db.password, query)).exits(0)
	return strings.TrimSpace(stdout)
}
