package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence/serialization"
	"go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/resolver"

	"github.com/sluice-run/sluice/internal/task"
)

// migrations holds the step from each earlier format to the next. Temporal creates
// SQLite tables but never upgrades them, so a server with another schema needs one here.
var migrations = map[int]func(*config.SQL) error{1: nameSearchAttributes}

// migrate brings the database at path from an earlier format to ours. It works on a
// copy, and writing the format file is the moment at which that becomes the database.
// So a crash leaves either the old one, for either release, or the new one.
func migrate(path string, from int) error {
	next := migratedPath(path)
	// This empties the log that a killed server may have left.
	if err := (&database{config: sqliteConfig(path, "wal", "full")}).checkpoint(); err != nil {
		return err
	}
	if err := copyFile(path, next+draftSuffix); err != nil {
		return errors.Join(fmt.Errorf("%w; the upgrade needs room for a copy of the database", err), removeFile(next+draftSuffix))
	}
	for ; from < format; from++ {
		if err := migrations[from](sqliteConfig(next+draftSuffix, "memory", "off")); err != nil {
			return errors.Join(fmt.Errorf("from format %d: %w", from, err), removeFile(next+draftSuffix))
		}
	}
	if err := commitDraft(next); err != nil {
		return err
	}
	return writeFormat(filepath.Dir(path))
}

func migratedPath(path string) string { return fmt.Sprintf("%s.%d", path, format) }

// finishMigration puts a migrated database in its place, if there is one.
func finishMigration(path string) error {
	if _, err := os.Stat(migratedPath(path)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(removeFile(path+"-wal"), removeFile(path+"-shm")); err != nil {
		return err
	}
	if err := os.Rename(migratedPath(path), path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := errors.Join(removeFile(to), removeFile(to+"-wal"), removeFile(to+"-shm")); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// nameSearchAttributes gives each of a task's search attributes one of the keyword columns.
func nameSearchAttributes(database *config.SQL) (err error) {
	db, err := sql.NewSQLDB(sqlplugin.DbKindMain, database, resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	ctx := context.Background()
	rows, err := db.SelectFromNamespace(ctx, sqlplugin.NamespaceFilter{Name: new(Namespace)})
	if err != nil || len(rows) != 1 {
		return errors.Join(fmt.Errorf("the database has no namespace %q", Namespace), err)
	}
	row, serializer := rows[0], serialization.NewSerializer()
	encoding, err := enumspb.EncodingTypeFromString(row.DataEncoding)
	if err != nil {
		return err
	}
	detail, err := serializer.NamespaceDetailFromBlob(&commonpb.DataBlob{Data: row.Data, EncodingType: encoding})
	if err != nil {
		return err
	}
	detail.Config.CustomSearchAttributeAliases = map[string]string{}
	for i, name := range task.AttributeNames() {
		detail.Config.CustomSearchAttributeAliases[fmt.Sprintf("Keyword%02d", i+1)] = name
	}
	blob, err := serializer.NamespaceDetailToBlob(detail)
	if err != nil {
		return err
	}
	row.Data, row.DataEncoding = blob.GetData(), blob.GetEncodingType().String()
	_, err = db.UpdateNamespace(ctx, &row)
	return err
}
