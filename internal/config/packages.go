package config

import (
	"github.com/sluice-run/sluice/internal/packages"
	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/policy"
)

func (r reader) readPackages(n yamlfile.Node) {
	r.Packages = packages.Registries{}
	fields := yamlfile.Fields{}
	for _, ecosystem := range policy.Ecosystems() {
		fields[ecosystem] = func(n yamlfile.Node) {
			r.Packages[ecosystem] = nil
			for _, item := range n.List() {
				if text, ok := item.Word(); ok {
					if err := r.Packages.Add(ecosystem, text); err != nil {
						item.Failf("%v", err)
					}
				}
			}
		}
	}
	n.Fields(fields)
}
