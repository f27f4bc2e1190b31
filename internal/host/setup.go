package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox/image"
)

const debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// Wish is what setup is asked for.
type Wish struct {
	// Config is the operator's. Drivers, if set, takes the place of its driver.
	Config  *config.Config
	Drivers []string
	// Update gets the kernel, the image and Firecracker anew.
	Update bool
	// Mirror is a Debian mirror, or empty.
	Mirror string
	// Firecracker is the path of a program to install. Without one, the pinned
	// release comes from Releases.
	Firecracker, Releases string
}

func (w Wish) wants(drivers ...string) bool {
	if len(w.Drivers) == 0 {
		return slices.Contains(drivers, w.Config.Driver)
	}
	return slices.ContainsFunc(w.Drivers, func(driver string) bool { return slices.Contains(drivers, driver) })
}

// Setup is what a host lacks.
type Setup struct {
	Wish
	// Packages are to be installed with apt-get.
	Packages []string
	// Kit says that the guest kernel and the default image are to be built, in Cache.
	Kit   bool
	Cache string
	// Download says that Firecracker is to be downloaded and, with IfKVM, only if
	// a VM turns out to boot on KVM.
	Download, IfKVM bool
}

// Empty reports whether there is nothing to do.
func (s Setup) Empty() bool {
	return len(s.Packages) == 0 && !s.Kit && !s.Download && s.Firecracker == ""
}

// need is a program or a file, and the Debian package that has it.
type need struct{ name, debian, purpose string }

// PlanSetup finds what is missing. On a distribution without apt, missing
// programs are an error that lists them.
func PlanSetup(env config.Env, wish Wish) (Setup, error) {
	if err := supported(); err != nil {
		return Setup{}, err
	}
	cache, err := store.CacheDir(env.Get)
	if err != nil {
		return Setup{}, err
	}
	_, err = image.Load(cache)
	if err != nil && !errors.Is(err, image.ErrNotInstalled) {
		return Setup{}, err
	}
	setup := Setup{Wish: wish, Kit: wish.Update || err != nil, Cache: cache}
	if _, err := findFirecracker(cache, env); wish.Firecracker == "" && (err != nil || wish.Update) {
		known, _ := store.ReadJSON[probe](probeFile(cache, config.DriverQEMU)) // without it, KVM may work
		setup.IfKVM = !wish.wants(config.DriverFirecracker)
		setup.Download = !setup.IfKVM || err != nil && wish.wants(config.DriverAuto) && openKVM() == nil && known.Trouble == ""
	}
	missing := missingNeeds(env, setup)
	if _, err := env.LookPath("apt-get"); err != nil && len(missing) > 0 {
		var list strings.Builder
		for _, n := range missing {
			fmt.Fprintf(&list, "\n  %s, %s", n.name, n.purpose)
		}
		return setup, fmt.Errorf("setup knows only distributions with apt-get; install these with yours, then run it again:%s", list.String())
	}
	for _, n := range missing {
		setup.Packages = append(setup.Packages, n.debian)
	}
	return setup, nil
}

func missingNeeds(env config.Env, s Setup) []need {
	needs := []need{{programMkfs, "e2fsprogs", "from e2fsprogs"}, {programGit, "git", "2.37 or later"}}
	if s.wants(config.DriverAuto, config.DriverQEMU) {
		needs = append(needs, need{programQEMU, "qemu-system-x86", "QEMU 7.2 or later"})
	}
	if s.wants(config.DriverGVisor) {
		needs = append(needs, need{"runsc", "runsc", "gVisor"})
	}
	if runtime := cmp.Or(s.Config.Sandbox.Runtime, "runc"); s.wants(config.DriverContainer) {
		needs = append(needs, need{runtime, runtime, "to run containers"})
	}
	if s.Kit {
		needs = append(needs,
			need{programMmdebstrap, "mmdebstrap", "1.3 or later with apt and dpkg, to build the default image"},
			need{debianKeyring, "debian-archive-keyring", "Debian's archive keys"})
	}
	if (s.Kit || s.wants(config.DriverContainer)) && os.Geteuid() != 0 {
		needs = append(needs, need{"newuidmap", "uidmap", "for user namespaces with several users"})
	}
	return slices.DeleteFunc(needs, func(n need) bool {
		_, err := find(env, n.name)
		if n.name == debianKeyring {
			_, err = os.Stat(n.name)
		}
		return err == nil
	})
}

// Commands returns the commands that install the packages.
func (s Setup) Commands() [][]string {
	if len(s.Packages) == 0 {
		return nil
	}
	apt := []string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"}
	if os.Geteuid() != 0 {
		apt = slices.Insert(apt, 0, "sudo")
	}
	return [][]string{
		slices.Concat(apt, []string{"update"}),
		slices.Concat(apt, []string{"install", "-y", "--no-install-recommends"}, s.Packages),
	}
}

// Run installs what is missing.
func (s Setup) Run(ctx context.Context, env config.Env, progress io.Writer) error {
	for _, argv := range s.Commands() {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = env, progress, progress
		// One broken source fails an update, and need not stop the install.
		if err := cmd.Run(); err != nil && argv[len(argv)-1] != "update" {
			return fmt.Errorf("`%s` failed (%w); have an administrator install %s, then run `sluice setup` again",
				strings.Join(argv, " "), err, strings.Join(s.Packages, " "))
		}
	}
	if s.Firecracker != "" {
		if err := copyFirecracker(ctx, s.Cache, s.Firecracker); err != nil {
			return err
		}
	}
	if s.Kit {
		mmdebstrap, err := find(env, programMmdebstrap)
		if err == nil {
			_, err = image.Install(ctx, s.Cache, image.Source{Mmdebstrap: mmdebstrap, Env: env, Mirror: s.Mirror, Progress: progress})
		}
		if err == nil {
			_, err = image.Prune(ctx, s.Cache, s.Config.CacheSize)
		}
		if err != nil {
			return err
		}
	}
	if !s.Download || s.IfKVM && !s.kvmWorks(ctx, env) {
		return nil
	}
	err := downloadFirecracker(ctx, s.Cache, s.Releases)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("get Firecracker: %w; name a copy of your own with --firecracker, or a mirror with --firecracker-releases", err)
	if !s.IfKVM {
		return err
	}
	_, err = fmt.Fprintf(progress, "warning: QEMU will be used, because setup could not %v\n", err)
	return err
}

func (s Setup) kvmWorks(ctx context.Context, env config.Env) bool {
	here, err := New().survey(s.Config, env)
	if err == nil {
		_, err = here.openKVM(ctx)
	}
	return err == nil
}
