package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// ExternalFile is in a state folder whose External is not nil.
const ExternalFile = "external.json"

// External says that a folder's tasks are in a Temporal service that Sluice does not
// run. Only a server with the operator's file can reach them.
type External struct {
	// Cluster says that other machines share them.
	Cluster bool `json:"cluster"`
	// Config is the path of the server's operator's file.
	Config string `json:"config"`
}

// External returns what Settle last wrote, or nil.
func (h *Home) External() *External {
	external, err := ReadJSON[External](h.Path(ExternalFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return &external
}

// Settle records where the folder's tasks are, with nil for the embedded server. It
// refuses a change that would strand some.
func (h *Home) Settle(external *External) error {
	before := h.External()
	switch {
	case before == nil && external == nil:
		return nil
	case before != nil && external != nil && before.Cluster == external.Cluster:
	case h.hasTasks() && before == nil:
		return fmt.Errorf("%s has tasks in the embedded Temporal server; name an empty folder in SLUICE_HOME, or remove `temporal` from sluice.yml", h.dir)
	case h.hasTasks():
		return fmt.Errorf("%s has tasks from other settings of `temporal` and `storage` in sluice.yml; put those back, or name an empty folder in SLUICE_HOME", h.dir)
	case external == nil:
		return os.Remove(h.Path(ExternalFile))
	}
	return WriteJSON(h.Path(ExternalFile), external)
}
