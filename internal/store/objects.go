package store

import "github.com/sluice-run/sluice/internal/bucket"

// Objects holds what all machines of an installation share. For one machine, a key
// is a path in the state folder.
func (h *Home) Objects() bucket.Bucket { return bucket.Folder(h.dir) }
