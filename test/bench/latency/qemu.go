package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox/image"
	"github.com/sluice-run/sluice/test/bench/internal/rig"
)

func loadKit() (image.Kit, error) {
	cache, err := store.CacheDir(os.Getenv)
	if err != nil {
		return image.Kit{}, err
	}
	return image.Load(cache)
}

// bareVM is QEMU with the kernel, image, size and accelerator that a task gets, and
// only a shell inside. It has no jail.
type bareVM struct {
	dir  string
	args []string
}

func newBareVM(ctx context.Context, t *trial) (bareVM, error) {
	vm := bareVM{dir: t.Dir}
	kit, err := loadKit()
	if err != nil {
		return vm, err
	}
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", vm.path("shell"), "github.com/sluice-run/sluice/test/bench/latency/shell")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, err := rig.Output(build); err != nil {
		return vm, err
	}
	accel, cpu, kernelArgs := "kvm", "host", "console=ttyS0 quiet panic=-1 reboot=t rdinit=/init cryptomgr.notests"
	if !strings.HasPrefix(t.isolation, "qemu-kvm") {
		// Under emulation the kernel cannot measure its clock. Linux shows twice the rate, in MHz.
		info, _ := os.ReadFile("/proc/cpuinfo")
		match := regexp.MustCompile(`bogomips\s*: (\d+)`).FindSubmatch(info)
		if match == nil {
			return vm, errors.New("/proc/cpuinfo does not give the processor's clock rate")
		}
		bogomips, _ := strconv.Atoi(string(match[1])) // it is digits
		accel, cpu = "tcg,tb-size=256", "max,la57=off"
		kernelArgs += fmt.Sprintf(" tsc_early_khz=%d tsc=reliable no_timer_check mitigations=off norandmaps", bogomips*500)
	}
	vm.args = []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-nic", "none", "-serial", "stdio",
		"-accel", accel, "-cpu", cpu, "-smp", "2", "-m", "2G", "-kernel", kit.Kernel, "-initrd", "initramfs", "-append", kernelArgs,
		"-global", "virtio-mmio.force-legacy=false", "-device", "virtio-blk-device,drive=image",
		"-drive", "id=image,if=none,format=raw,readonly=on,file.locking=off,file.filename=" + strings.ReplaceAll(kit.Image, ",", ",,"),
	}
	return vm, kit.WriteInitramfs(vm.path("initramfs"), vm.path("shell"), "virtio_mmio", "virtio_blk")
}

func (vm bareVM) path(name string) string { return filepath.Join(vm.dir, name) }

func (vm bareVM) command(ctx context.Context, more ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "qemu-system-x86_64", slices.Concat(vm.args, more)...)
	cmd.Dir = vm.dir
	return cmd
}

// kill ends QEMU. If the work with it has failed, the error says what it printed.
func kill(qemu *process, failure error) error {
	_ = qemu.Process.Kill() // it may have ended by itself
	if ended := qemu.wait(); failure != nil {
		return errors.Join(failure, ended)
	}
	return nil
}

func (vm bareVM) coldBoot(ctx context.Context) (float64, error) {
	qemu, err := start(vm.command(ctx, "-machine", "microvm"))
	if err != nil {
		return 0, err
	}
	at, err := qemu.await("first")
	return ms(at.Sub(qemu.began)), kill(qemu, err)
}

// monitored is a QEMU whose memory is a file, with its console and monitor.
type monitored struct {
	*process
	console io.Writer
	monitor net.Conn
	replies *json.Decoder
}

func (vm bareVM) with(ctx context.Context, memory string, more []string, work func(monitored) error) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "monitor"), os.NewFile(uintptr(pair[1]), "monitor")
	defer ours.Close()
	defer theirs.Close()
	var q monitored
	if q.monitor, err = net.FileConn(ours); err != nil {
		return err
	}
	defer q.monitor.Close()
	q.replies = json.NewDecoder(q.monitor)
	cmd := vm.command(ctx, append(more, "-machine", "microvm,memory-backend=memory", "-object", "memory-backend-file,id=memory,size=2G,share=on,mem-path="+memory,
		"-chardev", "socket,id=monitor,fd=3", "-mon", "chardev=monitor,mode=control")...)
	cmd.ExtraFiles = []*os.File{theirs}
	if q.console, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if q.process, err = start(cmd); err != nil {
		return err
	}
	return kill(q.process, errors.Join(theirs.Close(), work(q)))
}

// run gives the monitor a command, and returns the status in its reply.
func (q monitored) run(command, arguments string) (string, error) {
	if _, err := fmt.Fprintf(q.monitor, `{"execute":%q,"arguments":{%s}}`, command, arguments); err != nil {
		return "", err
	}
	for {
		var reply struct {
			Return *struct{ Status string }
			Error  *struct{ Desc string }
		}
		switch err := q.replies.Decode(&reply); {
		case err != nil:
			return "", err
		case reply.Error != nil:
			return "", errors.New(reply.Error.Desc)
		case reply.Return != nil:
			return reply.Return.Status, nil
		}
	}
}

// migrate moves all but the memory, with the VM stopped.
func (q monitored) migrate(command, uri string) error {
	for _, next := range [][2]string{
		{"qmp_capabilities"}, {"stop"},
		{"migrate-set-capabilities", `"capabilities":[{"capability":"x-ignore-shared","state":true}]`},
		{command, fmt.Sprintf(`"uri":%q`, uri)},
	} {
		if _, err := q.run(next[0], next[1]); err != nil {
			return err
		}
	}
	for {
		switch status, err := q.run("query-migrate", ""); {
		case err != nil || status == "completed":
			return err
		case status == "failed":
			return fmt.Errorf("QEMU's %s failed", command)
		}
		time.Sleep(time.Millisecond)
	}
}

const firstCommand = "/bin/echo restored\n"

func (vm bareVM) bootAndSave(ctx context.Context) error {
	return vm.with(ctx, "saved", nil, func(q monitored) error {
		if _, err := q.await("first"); err != nil {
			return err
		}
		// A task's client has been read from disk too, before it parks.
		if _, err := io.WriteString(q.console, firstCommand); err != nil {
			return err
		}
		if _, err := q.await("restored"); err != nil {
			return err
		}
		return q.migrate("migrate", "exec:cat >devices")
	})
}

// restore starts from a snapshot that is on disk and not in memory, as a parked task's is.
func (vm bareVM) restore(ctx context.Context) (took float64, err error) {
	if _, err := rig.Output(exec.CommandContext(ctx, "cp", "--remove-destination", "--sparse=always", vm.path("saved"), vm.path("memory"))); err != nil {
		return 0, err
	}
	memory, err := os.Open(vm.path("memory"))
	if err != nil {
		return 0, err
	}
	if err := errors.Join(memory.Sync(), unix.Fadvise(int(memory.Fd()), 0, 0, unix.FADV_DONTNEED), memory.Close()); err != nil {
		return 0, err
	}
	err = vm.with(ctx, "memory", []string{"-S", "-incoming", "defer"}, func(q monitored) error {
		if err := q.migrate("migrate-incoming", "exec:cat devices"); err != nil {
			return err
		}
		if _, err := q.run("cont", ""); err != nil {
			return err
		}
		if _, err := io.WriteString(q.console, firstCommand); err != nil {
			return err
		}
		at, err := q.await("restored")
		took = ms(at.Sub(q.began))
		return err
	})
	return took, err
}
