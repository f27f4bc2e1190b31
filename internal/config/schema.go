package config

import "github.com/sluice-run/sluice/internal/yamlfile"

// Schema returns the JSON Schema of what Parse reads.
func Schema() *yamlfile.Schema {
	return yamlfile.Describe("Sluice configuration", func(root yamlfile.Node) {
		root.Fields(reader{Config: defaults(), dir: "/"}.fields())
	})
}
