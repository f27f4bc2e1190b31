package config

import (
	"crypto/sha256"
	"fmt"

	"github.com/sluice-run/sluice/internal/yamlfile"
)

// LoadWithDigest is Load, and also returns the SHA-256 of what it read, or "" for no file.
func LoadWithDigest(path string) (cfg *Config, digest string, err error) {
	if path == "" {
		return defaults(), "", nil
	}
	data, err := yamlfile.Read(path)
	if err != nil {
		return nil, "", err
	}
	cfg, err = Parse(path, data)
	return cfg, fmt.Sprintf("%x", sha256.Sum256(data)), err
}
