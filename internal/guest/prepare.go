package guest

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/sluice-run/sluice/internal/wire"
)

func (g *guest) prepare(call wire.Prepare, stream *wire.Stream) (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	// The authority is made here, not at boot, so that no two sandboxes share it.
	ca := g.proxy.authority.Load()
	if ca == nil {
		if ca, err = newAuthority(); err != nil {
			return err
		}
		g.proxy.authority.Store(ca)
	}
	g.proxy.tunnels.Store(&call.Tunnels)
	if err := g.system.personalise(call.Hostname, ca.pem); err != nil {
		return err
	}
	if err := fillHome(wire.UserHome, wire.UserID, call.Files, ca); err != nil {
		return err
	}
	g.steps.useImageEnv(call.Env)
	if err := g.steps.limit(call); err != nil {
		return err
	}
	if g.tree, err = unpack(wire.Workspace, wire.UserID, wire.NewBodyReader(stream)); err != nil {
		return err
	}
	if g.archives, err = newArchives(rootLayers.upper); err != nil {
		return err
	}
	return g.takeStock()
}

// reset empties the workspace and forgets the steps. The next prepare writes all else anew.
func (g *guest) reset() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.archives == nil {
		return errUnprepared
	}
	g.archives.close()
	g.tree, g.archives = nil, nil
	entries, err := os.ReadDir(wire.Workspace)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(wire.Workspace, entry.Name())))
	}
	g.steps.forget()
	return err
}
