package guest

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

// copyCommand puts this program in a root that is being put together, as the steps' `sluice`.
func copyCommand(root string) error {
	self, err := os.Open(os.Args[0])
	if err != nil {
		return err
	}
	defer self.Close()
	if err := os.Mkdir(root+wire.CommandDir, 0o755); err != nil {
		return err
	}
	copied, err := os.OpenFile(root+wire.CommandPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, self)
	return errors.Join(err, copied.Close())
}

// linkCommand does the same in a root that has this program already.
func linkCommand() error {
	return errors.Join(os.Mkdir(wire.CommandDir, 0o755), os.Symlink(wire.GuestPath, wire.CommandPath))
}

// withCommand adds the command's folder to the end of whichever PATH a step has.
func withCommand(env []string) []string {
	if i := slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }); i >= 0 {
		env[i] += ":" + wire.CommandDir
	}
	return env
}
