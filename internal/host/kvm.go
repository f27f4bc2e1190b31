package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox/qemu"
)

// kvmPatience is many times what a boot under working KVM takes.
const kvmPatience = 10 * time.Second

// probe is the remembered outcome of a boot under KVM.
type probe struct {
	// Of changes with QEMU, the guest's kernel, and each start of the host.
	Of      string `json:"of"`
	Trouble string `json:"trouble"`
}

// kvmTrouble returns why KVM is not used, or nothing if it is. Some nested hosts
// have a /dev/kvm on which a kernel hangs, so only a real boot tells.
func (h *Host) kvmTrouble(ctx context.Context, options qemu.Options, afresh bool) (string, error) {
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "this user may not open /dev/kvm; join the group that owns it (usually kvm) and log in again", nil
	case err != nil:
		return "this host has no usable /dev/kvm; turn on virtualisation in its firmware, or nested virtualisation if it is a VM", nil //nolint:nilerr // an answer, not a failure
	}
	_ = device.Close()
	options.KVM = true
	driver, err := h.qemu(ctx, options)
	if err != nil {
		return "", err
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	file := filepath.Join(options.Cache, "kvm.json")
	result := probe{Of: fmt.Sprintf("%s %s %s %s", options.QEMU, driver.Version(), options.Kit.Kernel, boot)}
	if known, err := store.ReadJSON[probe](file); err == nil && known.Of == result.Of && !afresh {
		return known.Trouble, nil
	}
	if failure := driver.Probe(ctx, kvmPatience); failure != nil {
		// KVM is to blame only if the same boot works without it.
		options.KVM = false
		if driver, err = h.qemu(ctx, options); err == nil {
			err = driver.Probe(ctx, 3*time.Minute)
		}
		if err != nil {
			return "", err
		}
		result.Trouble = fmt.Sprintf("/dev/kvm opens, but a VM does not boot on it (%.200s); this is common inside another VM, so use a host with working virtualisation", failure)
	}
	return result.Trouble, store.WriteJSON(file, result)
}
