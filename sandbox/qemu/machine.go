package qemu

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// manifestFormat is the version of a VM's folder.
const manifestFormat = 1

// The files in a VM's folder. QEMU runs there and gets these relative names.
const (
	manifestFile = "manifest.json"
	memoryFile   = "memory"
	diskFile     = "disk"
	// devicesFile is the rest of a snapshot. While it exists, the VM is parked.
	devicesFile   = "devices"
	channelSocket = "channel"
	monitorSocket = "monitor"
	consoleFile   = "console"
	initramfsFile = "initramfs"
)

// manifest is all that a VM depends on. It is written once, so a VM is always
// restored with the very machine that it was saved from.
type manifest struct {
	Format  int    `json:"format"`
	Channel int    `json:"channel"`
	Program string `json:"program"`
	Version string `json:"version"`
	Kernel  string `json:"kernel"`
	Image   string `json:"image"`
	// Machine is QEMU's command line, less what differs between a boot and a restore.
	Machine []string `json:"machine"`
}

// machine describes a VM with two disks, one serial port and no network device.
func machine(kvm bool, kernel, image string, cpus int, memory int64) []string {
	// Five-level paging only slows the emulator down.
	accel, cpu := "tcg,tb-size=256", "max,la57=off"
	if kvm {
		accel, cpu = "kvm", "host"
	}
	return []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-nic", "none",
		"-machine", "microvm,memory-backend=memory", "-accel", accel, "-cpu", cpu,
		"-smp", strconv.Itoa(cpus), "-m", fmt.Sprintf("%dM", memory>>20), "-rtc", "clock=vm",
		// Memory in a shared file is what makes saving and restoring take milliseconds.
		"-object", fmt.Sprintf("memory-backend-file,id=memory,mem-path=%s,size=%dM,share=on", memoryFile, memory>>20),
		"-kernel", kernel,
		"-global", "virtio-mmio.force-legacy=false",
		"-drive", "id=image,if=none,format=raw,readonly=on,file.locking=off,file.filename=" + strings.ReplaceAll(image, ",", ",,"),
		"-device", "virtio-blk-device,drive=image",
		// By default a full host disk would pause the VM without a word.
		"-drive", "id=scratch,if=none,format=raw,cache=unsafe,discard=unmap,werror=report,file.filename=" + diskFile,
		"-device", "virtio-blk-device,drive=scratch",
		"-chardev", "socket,id=channel,server=on,wait=off,path=" + channelSocket,
		"-device", "virtio-serial-device,max_ports=2",
		"-device", "virtserialport,chardev=channel,nr=1",
		"-qmp", "unix:" + monitorSocket + ",server=on,wait=off",
	}
}

// commandLine is the guest kernel's.
func commandLine(kvm bool) (string, error) {
	const common = "console=ttyS0 quiet reboot=t panic=-1 rdinit=/init cryptomgr.notests"
	if kvm {
		return common, nil
	}
	// The emulator passes the host's counter through, and the kernel hangs when
	// it tries to measure that against emulated timers.
	khz, err := counterRate()
	return fmt.Sprintf("%s tsc_early_khz=%d tsc=reliable no_timer_check mitigations=off", common, khz), err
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
