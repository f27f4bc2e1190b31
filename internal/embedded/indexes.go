package embedded

import (
	"fmt"
	"strings"
)

// listingOrder is that of every listing, word for word as in Temporal's own indexes.
const listingOrder = "(COALESCE(close_time, '9999-12-31 23:59:59+00:00')) DESC, start_time DESC, run_id"

// indexing returns the statements that fit the visibility table's indexes to Sluice's
// queries. They can be repeated, and change no answer, so they need no format of their own.
func indexing() string {
	statements := []string{
		// Nearly every query has "TemporalNamespaceDivision IS NULL". Temporal's index of
		// that column would be taken for those, and read whole to find one task by its ID.
		"DROP INDEX IF EXISTS by_temporal_namespace_division",
		"CREATE INDEX IF NOT EXISTS sluice_by_division ON executions_visibility (namespace_id, TemporalNamespaceDivision, " +
			listingOrder + ") WHERE TemporalNamespaceDivision IS NOT NULL",
		// Open tasks come first in every other index, however many there are.
		"CREATE INDEX IF NOT EXISTS sluice_closed ON executions_visibility (namespace_id, workflow_type_name, TemporalNamespaceDivision, " +
			listingOrder + ") WHERE status != 1",
	}
	// Each index is written whenever a task's state changes. Nothing here fills these.
	unused := []string{"batcher_user", "temporal_pause_info", "temporal_worker_deployment", "temporal_worker_deployment_version",
		"temporal_workflow_versioning_behavior", "temporal_low_cardinality_keyword_01"}
	for kind, columns := range map[string]int{"bool": 3, "datetime": 3, "double": 3, "int": 3,
		"temporal_bool": 2, "temporal_datetime": 2, "temporal_double": 2, "temporal_int": 2, "temporal_keyword": 4} {
		for i := range columns {
			unused = append(unused, fmt.Sprintf("%s_%02d", kind, i+1))
		}
	}
	for _, name := range unused {
		statements = append(statements, "DROP INDEX IF EXISTS by_"+name)
	}
	return "BEGIN; " + strings.Join(statements, "; ") + "; COMMIT"
}
