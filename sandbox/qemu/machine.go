package qemu

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
	"github.com/sluice-run/sluice/sandbox/internal/microvm"
)

// The sockets in a VM's folder. QEMU inherits them as descriptors 3 and 4.
const (
	channelSocket = "channel"
	monitorSocket = "monitor"
)

// machine describes a VM with its disks, one serial port and no network device.
func machine(m microvm.Manifest) []string {
	// Five-level paging only slows the emulator down.
	accel, cpu := "tcg,tb-size=256", "max,la57=off"
	if m.KVM {
		accel, cpu = "kvm", "host"
	}
	args := []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-nic", "none",
		"-machine", "microvm,memory-backend=memory", "-accel", accel, "-cpu", cpu,
		"-smp", strconv.Itoa(m.CPUs), "-m", fmt.Sprintf("%dM", m.Memory>>20), "-rtc", "clock=vm",
		// Memory in a shared file is what makes saving and restoring take milliseconds.
		"-object", fmt.Sprintf("memory-backend-file,id=memory,mem-path=%s,size=%dM,share=on", microvm.MemoryFile, m.Memory>>20),
		"-kernel", m.Kernel,
		"-global", "virtio-mmio.force-legacy=false",
		"-drive", readOnly("image", m.Image),
		"-device", "virtio-blk-device,drive=image",
		// By default a full host disk would pause the VM without a word.
		"-drive", "id=scratch,if=none,format=raw,cache=unsafe,discard=unmap,werror=report,file.filename=" + microvm.DiskFile,
		"-device", "virtio-blk-device,drive=scratch",
		"-chardev", "socket,id=channel,server=on,wait=off,fd=3",
		"-device", "virtio-serial-device,max_ports=2",
		"-device", "virtserialport,chardev=channel,nr=1",
		"-chardev", "socket,id=monitor,server=on,wait=off,fd=4", "-mon", "chardev=monitor,mode=control",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
	}
	for i, mount := range m.Mounts {
		id := "mount" + strconv.Itoa(i)
		args = append(args, "-drive", readOnly(id, mount.Disk), "-device", "virtio-blk-device,drive="+id)
	}
	return args
}

func readOnly(id, path string) string {
	return "id=" + id + ",if=none,format=raw,readonly=on,file.locking=off,file.filename=" + strings.ReplaceAll(path, ",", ",,")
}

// commandLine is what the guest's kernel needs under QEMU.
func commandLine(kvm bool) (string, error) {
	const common = "reboot=t " + wire.ChannelVariable + "=" + wire.ChannelSerial
	if kvm {
		return common, nil
	}
	// The emulator passes the host's counter through, and the kernel hangs when
	// it tries to measure that against emulated timers. It keeps translated code by
	// its address, so a program at a random one would be translated at every start.
	khz, err := counterRate()
	return fmt.Sprintf("%s tsc_early_khz=%d tsc=reliable no_timer_check mitigations=off norandmaps", common, khz), err
}

// counterRate returns the rate of the host's time-stamp counter in kHz. Linux
// shows twice that rate, in MHz, as "bogomips".
func counterRate() (int, error) {
	f, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return 0, err
	}
	defer f.Close()
	for lines := bufio.NewScanner(f); lines.Scan(); {
		if name, value, _ := strings.Cut(lines.Text(), ":"); strings.TrimSpace(name) == "bogomips" {
			bogomips, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
			return int(bogomips * 500), err
		}
	}
	return 0, errors.New("/proc/cpuinfo does not give the processor's clock rate")
}
