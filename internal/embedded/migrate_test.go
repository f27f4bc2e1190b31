//go:build integration

package embedded

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.temporal.io/api/workflowservice/v1"
	schema "go.temporal.io/server/schema/sqlite"

	"github.com/sluice-run/sluice/internal/task"
)

func TestADatabaseOfFormatOneIsMigratedWhereverThatIsCut(t *testing.T) {
	for name, crash := range map[string]func(path string) error{
		"not at all":     func(string) error { return nil },
		"while copying":  func(path string) error { return os.WriteFile(migratedPath(path)+draftSuffix, []byte("half"), 0o600) },
		"with a copy":    func(path string) error { return os.WriteFile(migratedPath(path), []byte("out of date"), 0o600) },
		"before it ends": func(path string) error { return migrate(path, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, databaseFile)
			namespace, err := schema.NewNamespaceConfig(clusterName, Namespace, false, nil)
			must(t, errors.Join(err, os.WriteFile(path, nil, 0o600), os.WriteFile(filepath.Join(dir, formatFile), []byte("1\n"), 0o600)))
			old := sqliteConfig(path, "memory", "off")
			must(t, errors.Join(schema.SetupSchema(old), schema.CreateNamespaces(old, namespace), crash(path)))

			c := startServer(t, dir).Client()
			described, err := c.WorkflowService().DescribeNamespace(testContext(t), &workflowservice.DescribeNamespaceRequest{Namespace: Namespace})
			must(t, err)
			if id := described.GetNamespaceInfo().GetId(); id != namespace.Detail.GetInfo().GetId() || readFile(t, dir, formatFile) != "2\n" {
				t.Errorf("the namespace is %s, in format %s", id, readFile(t, dir, formatFile))
			}
			for _, attribute := range task.AttributeNames() {
				_, err := c.ListWorkflow(testContext(t), &workflowservice.ListWorkflowExecutionsRequest{Query: attribute + " = 'x'"})
				must(t, err)
			}
		})
	}
}
