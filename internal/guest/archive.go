package guest

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/guest/layer"
	"github.com/sluice-run/sluice/internal/wire"
)

// archives knows what the host has of the sandbox's files.
type archives struct {
	roots []layer.Root
	// kept is their state in what the host is known to have, and sent their state
	// in the archive sentID, which it may not.
	kept, sent layer.Index
	sentID     int
}

// walked are the folders that may lie outside the root's overlay.
var walked = []string{wire.Workspace, wire.UserHome, "/tmp", "/var/tmp"}

// unsaved is what each sandbox makes for itself.
var unsaved = slices.Concat(walked, []string{
	"/dev", "/proc", "/sys", wire.RunDir, wire.MountDir, wire.GuestPath,
	wire.CABundle, localAuthority, wire.UserHome + "/" + wire.JavaTrustStore, "/etc/hostname", "/etc/machine-id", "/etc/resolv.conf",
})

func isUnsaved(path string, _ bool) bool { return slices.Contains(unsaved, path) }

// setupsOfGit are the parts of .git that setup steps may leave for another commit.
var setupsOfGit = []string{"config", "hooks", "info", "lfs", "modules"}

// notSetups reports whether a path is none of setup's business.
func (t *tree) notSetups(path string, folder bool) bool {
	name, inside := strings.CutPrefix(path, t.root+"/")
	if !inside {
		return isUnsaved(path, folder) || path == "/etc/hosts"
	}
	if rest, ok := strings.CutPrefix(name, ".git/"); ok {
		first, _, _ := strings.Cut(rest, "/")
		return !slices.Contains(setupsOfGit, first)
	}
	if base, tracked := t.base[name]; tracked && base.mode != wire.ModeSubmodule {
		return true
	}
	return t.dirs[name] && !folder
}

func newArchives(upper *os.Root) (*archives, error) {
	a := &archives{}
	for _, path := range walked {
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			a.roots = append(a.roots, layer.Root{Path: path})
		}
	}
	// Without an upper folder, the whole image is walked.
	root := layer.Root{Path: "/"}
	if upper != nil {
		var err error
		if root.Upper, err = upper.Open("."); err != nil {
			return nil, err
		}
	}
	a.roots = append(a.roots, root)
	return a, nil
}

func (a *archives) close() {
	for _, root := range a.roots {
		if root.Upper != nil {
			_ = root.Upper.Close() // it was only read
		}
	}
}

// takeStock takes the files as they are for what the host has. No process may be running.
func (g *guest) takeStock() (err error) {
	a := g.archives
	var steady time.Time
	a.kept, steady, err = layer.Scan(a.roots, isUnsaved)
	a.sent = a.kept
	g.steps.notBefore(steady)
	return err
}

var errUnprepared = errors.New("there is no workspace")

func (g *guest) save(call wire.Save, stream *wire.Stream) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	a, omit := g.archives, isUnsaved
	if a == nil {
		return errUnprepared
	}
	if call.Since == a.sentID {
		a.kept = a.sent
	}
	if call.Setup {
		killAll()
		omit = g.tree.notSetups
	}
	body := answerBody(stream)
	now, err := layer.Save(body, a.roots, omit, a.kept)
	if err != nil {
		return err
	}
	if !call.Setup {
		a.sent, a.sentID = now, call.ID
	}
	return body.Close()
}

func (g *guest) load(call wire.Load, stream *wire.Stream) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.archives == nil {
		return errUnprepared
	}
	omit, body := isUnsaved, wire.NewBodyReader(stream)
	if call.Setup {
		omit = g.tree.notSetups
	}
	err := layer.Load(body, g.archives.roots, omit)
	if err == nil {
		_, err = io.Copy(io.Discard, body)
	}
	if err == nil && call.Setup {
		err = g.tree.adopt()
	}
	if err != nil || call.More {
		return err
	}
	return errors.Join(addOwnName(), g.takeStock())
}

// adopt takes the files that setup steps left for no change, while they stay as they are.
func (t *tree) adopt() error {
	t.left = map[string]stamp{}
	s := scan{tree: t, adopting: true, present: map[string]bool{}}
	return errors.Join(s.walk(".", ignores(nil).with(".", t.path(".git/info/exclude")), false), awaitTick(t.path(".git/index")))
}
