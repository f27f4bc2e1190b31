//go:build integration

package embedded

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachListingHasAnIndexOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		_, err := openDatabase(dir)
		must(t, err)
	}
	db, err := sql.Open("sqlite", filepath.Join(dir, databaseFile))
	must(t, err)
	defer db.Close()
	const tasks = "TemporalNamespaceDivision is null and workflow_type_name = 'Task' and "
	for condition, index := range map[string]string{
		tasks + "status = 1":                                      "by_status",
		tasks + "status != 1":                                     "sluice_closed",
		tasks + "status != 1 and status in (2, 3)":                "sluice_closed",
		"TemporalNamespaceDivision is null and workflow_id = 'x'": "by_workflow_id",
		"TemporalNamespaceDivision = 'TemporalScheduler'":         "sluice_by_division",
	} {
		var plan string
		must(t, db.QueryRowContext(t.Context(), "EXPLAIN QUERY PLAN SELECT memo FROM executions_visibility WHERE namespace_id = 'n' and "+
			condition+" ORDER BY "+listingOrder+" LIMIT 5").Scan(new(int), new(int), new(int), &plan))
		if !strings.Contains(plan, " "+index+" ") {
			t.Errorf("%s: %s, want the index %s", condition, plan, index)
		}
	}
}
