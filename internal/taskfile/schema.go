package taskfile

import "github.com/sluice-run/sluice/internal/yamlfile"

// Schema returns the JSON Schema of what Parse reads.
func Schema() *yamlfile.Schema {
	return yamlfile.Describe("Sluice task", func(root yamlfile.Node) { new(File).read(root) })
}
