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
)

// kvmPatience is many times what a boot under working KVM takes.
const kvmPatience = 10 * time.Second

func openKVM() error {
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return errors.New("this user may not open /dev/kvm; join the group that owns it (usually kvm) and log in again")
	case err != nil:
		return errors.New("this host has no usable /dev/kvm; turn on virtualisation in its firmware, or nested virtualisation if it is a VM")
	}
	return device.Close()
}

type prober interface {
	Version() string
	Probe(ctx context.Context, patience time.Duration) error
}

// probe is the remembered outcome of a boot under KVM.
type probe struct {
	// Of changes with the VMM, the guest's kernel, and each start of the host.
	Of      string `json:"of"`
	Trouble string `json:"trouble"`
}

func probeFile(cache, name string) string { return filepath.Join(cache, "probe-"+name+".json") }

// boots returns why a VMM does not boot on KVM. Some nested hosts have a /dev/kvm
// on which a kernel hangs, so only a real boot tells. If control is not nil and
// does not boot either, the fault lies elsewhere and is not remembered.
func (s site) boots(ctx context.Context, name string, vmm, control prober) error {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	of := fmt.Sprintf("%s %s %s", vmm.Version(), s.kit.Kernel, boot)
	result, _ := store.ReadJSON[probe](probeFile(s.cache, name)) // without it, probe again
	if result.Of != of {
		result = probe{Of: of}
		failure, began := vmm.Probe(ctx, kvmPatience), time.Now()
		if failure != nil && control != nil {
			if err := control.Probe(ctx, 3*time.Minute); err != nil {
				return err
			}
			// A host that is merely busy shows in a slow control. KVM is the faster of the two.
			if took := time.Since(began); took > kvmPatience {
				failure = vmm.Probe(ctx, took)
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if failure != nil {
			result.Trouble = fmt.Sprintf("/dev/kvm opens, but a VM does not boot on it (%.200s); this is common inside another VM, so use a host with working virtualisation", failure)
		}
		if err := store.WriteJSON(probeFile(s.cache, name), result); err != nil {
			return err
		}
	}
	if result.Trouble != "" {
		return errors.New(result.Trouble)
	}
	return nil
}

func forgetProbes(cache string) {
	for _, name := range []string{"qemu", "firecracker"} {
		_ = os.Remove(probeFile(cache, name)) // there may be none
	}
}
