package image

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// WriteInitramfs writes an archive with guest as its first program, and the
// named modules with all that they need. The guest loads them in order.
func (k Kit) WriteInitramfs(path, guest string, modules ...string) error {
	program, err := os.ReadFile(guest)
	if err != nil {
		return err
	}
	if err := checkStatic(program); err != nil {
		return fmt.Errorf("%s %w; build it with `make build`", guest, err)
	}
	var archive cpio
	archive.add("dev", unix.S_IFDIR|0o755, 0, nil)
	archive.add("dev/console", unix.S_IFCHR|0o600, unix.Mkdev(5, 1), nil)
	archive.add("init", unix.S_IFREG|0o700, 0, program)
	archive.add("modules", unix.S_IFDIR|0o700, 0, nil)
	var added []string
	var add func(names []string) error
	add = func(names []string) error {
		for _, name := range names {
			if slices.Contains(added, name) {
				continue
			}
			module, err := os.ReadFile(filepath.Join(filepath.Dir(k.Kernel), name+".ko"))
			if err != nil {
				return fmt.Errorf("%w; run `sluice setup --update`", err)
			}
			if err := add(dependencies(module)); err != nil {
				return err
			}
			added = append(added, name)
			archive.add(fmt.Sprintf("modules/%02d-%s", len(added), name), unix.S_IFREG|0o600, 0, module)
		}
		return nil
	}
	if err := add(modules); err != nil {
		return err
	}
	archive.add("TRAILER!!!", 0, 0, nil)
	return os.WriteFile(path, archive.Bytes(), 0o600)
}

func checkStatic(program []byte) error {
	f, err := elf.NewFile(bytes.NewReader(program))
	if err != nil || f.Machine != elf.EM_X86_64 {
		return errors.New("is not a program for linux/amd64")
	}
	if slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return errors.New("is not linked statically")
	}
	return nil
}

// dependencies reads the "depends=" entry of a module's information section.
func dependencies(module []byte) []string {
	_, rest, _ := bytes.Cut(module, []byte("\x00depends="))
	list, _, _ := bytes.Cut(rest, []byte{0})
	return strings.FieldsFunc(strings.ReplaceAll(string(list), "-", "_"), func(r rune) bool { return r == ',' })
}

// cpio is an archive in the "newc" format, the one that the kernel unpacks.
type cpio struct {
	bytes.Buffer
	entries int
}

func (c *cpio) add(name string, mode uint32, device uint64, content []byte) {
	c.entries++
	c.WriteString("070701")
	// Inode, mode, owner, group, links, time, size, two devices, name size, checksum.
	for _, field := range []uint32{
		uint32(c.entries), mode, 0, 0, 1, 0, uint32(len(content)),
		0, 0, unix.Major(device), unix.Minor(device), uint32(len(name) + 1), 0,
	} {
		fmt.Fprintf(c, "%08x", field)
	}
	for _, part := range [][]byte{append([]byte(name), 0), content} {
		c.Write(part)
		c.Write(make([]byte, -c.Len()&3))
	}
}
