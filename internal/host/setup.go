package host

import (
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

// Setup is what a host lacks.
type Setup struct {
	// Packages are to be installed with apt-get.
	Packages []string `json:"packages"`
	// Kit says that the guest kernel and the default image are to be built, in Cache.
	Kit   bool   `json:"kernel_and_image"`
	Cache string `json:"cache"`
}

// Empty reports whether there is nothing to do.
func (s Setup) Empty() bool { return len(s.Packages) == 0 && !s.Kit }

// need is a program or a file, and the Debian package that has it.
type need struct{ name, debian, purpose string }

// PlanSetup finds what is missing. With update, the kit is built anew. On a
// distribution without apt, missing programs are an error that lists them.
func PlanSetup(env config.Env, update bool) (Setup, error) {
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
	setup := Setup{Packages: []string{}, Kit: update || err != nil, Cache: cache}
	missing := missingNeeds(env, setup.Kit)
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

func missingNeeds(env config.Env, kit bool) []need {
	needs := []need{
		{programQEMU, "qemu-system-x86", "QEMU 7.2 or later"},
		{programMkfs, "e2fsprogs", "from e2fsprogs"},
		{programGit, "git", "2.37 or later"},
	}
	if kit {
		needs = append(needs,
			need{programMmdebstrap, "mmdebstrap", "1.3 or later with apt and dpkg, to build the default image"},
			need{debianKeyring, "debian-archive-keyring", "Debian's archive keys"})
	}
	if kit && os.Geteuid() != 0 {
		needs = append(needs, need{"newuidmap", "uidmap", "to build the image without being root"})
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

// Run installs what is missing. mirror may name a Debian mirror.
func (s Setup) Run(ctx context.Context, env config.Env, mirror string, progress io.Writer) error {
	for _, argv := range s.Commands() {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = env, progress, progress
		// One broken source fails an update, and need not stop the install.
		if err := cmd.Run(); err != nil && argv[len(argv)-1] != "update" {
			return fmt.Errorf("`%s` failed (%w); have an administrator install %s, then run `sluice setup` again",
				strings.Join(argv, " "), err, strings.Join(s.Packages, " "))
		}
	}
	if !s.Kit {
		return nil
	}
	mmdebstrap, err := find(env, programMmdebstrap)
	if err != nil {
		return err
	}
	_, err = image.Install(ctx, s.Cache, image.Source{Mmdebstrap: mmdebstrap, Env: env, Mirror: mirror, Progress: progress})
	return err
}
