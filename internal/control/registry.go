package control

import (
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/policy"
)

// forRegistry reports whether a credential is for the packages at `packages.npm`.
func forRegistry(credential config.Credential, cfg *config.Config) bool {
	if len(cfg.Packages["npm"]) == 0 {
		return false
	}
	u, err := policy.ParseURL(cfg.Packages["npm"][0].String() + "/package/-/package-1.tgz")
	return err == nil && credential.Binds(u)
}
