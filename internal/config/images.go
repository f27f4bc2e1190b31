package config

import (
	"cmp"
	"fmt"
	"os"
	"regexp"

	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/internal/yamlfile/schema"
)

const defaultCacheSize = 20 << 30

var imageName = regexp.MustCompile(`^[a-z][a-z0-9_-]{1,63}$`)

// Image returns the reference or the absolute path that a name stands for.
func (c *Config) Image(name string) string { return cmp.Or(c.Images[name], name) }

// ParseImage checks the operator's word for an image: a reference, or a path from
// the folder dir. A path must exist, and is returned absolute.
func ParseImage(text, dir string) (string, error) {
	if !schema.IsImagePath(text) {
		return text, schema.CheckReference(text)
	}
	path := resolve(dir, text)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w; name an OCI layout, or an archive from `docker save`", err)
	}
	return path, nil
}

func (r reader) readImages(n yamlfile.Node) {
	r.Images = map[string]string{}
	for _, entry := range n.Entries() {
		if !imageName.MatchString(entry.Name) {
			entry.Key.Failf("%.40q cannot name an image; use 2 to 64 lower-case letters, digits, - and _, starting with a letter", entry.Name)
		}
		text, ok := entry.Value.TextUpTo(4096)
		if schema.IsImagePath(text) {
			text = resolve(r.dir, text)
		} else if err := schema.CheckReference(text); ok && err != nil {
			entry.Value.Failf("%v", err)
		}
		r.Images[entry.Name] = text
	}
}

func (r reader) readCache(n yamlfile.Node) {
	n.Fields(yamlfile.Fields{"size": func(n yamlfile.Node) { r.CacheSize = n.Size(1<<20, 1<<50) }})
}
