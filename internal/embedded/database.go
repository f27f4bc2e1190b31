package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/resolver"
	schema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	databaseFile = "temporal.db"
	formatFile   = "format"

	// format numbers the database's schema and its namespace's search attributes.
	format = 2

	retention = 365 * 24 * time.Hour

	// maxDirBytes leaves room for the file names within SQLite's 512 bytes.
	maxDirBytes = 480
)

// database is the SQLite file that holds both histories and visibility.
type database struct {
	config *config.SQL
}

// openDatabase brings the database in dir to our format, or creates it if there is none.
func openDatabase(dir string) (*database, error) {
	// SQLite measures the path after following links.
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	if len(dir) > maxDirBytes {
		return nil, fmt.Errorf("the state folder's path has %d bytes and the limit is %d: choose a shorter one", len(dir), maxDirBytes)
	}
	path := filepath.Join(dir, databaseFile)
	_, err = os.Stat(path)
	exists := err == nil
	if !exists && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found, err := readFormat(dir, exists)
	if err != nil {
		return nil, err
	}
	if found < format {
		if err := migrate(path, found); err != nil {
			return nil, fmt.Errorf("upgrade %s, which is unchanged: %w", path, err)
		}
	}
	if err := finishMigration(path); err != nil {
		return nil, err
	}
	if !exists {
		if err := createDatabase(path); err != nil {
			return nil, fmt.Errorf("create %s: %w", path, err)
		}
	}
	db := &database{config: sqliteConfig(path, "wal", "full")}
	// Reading the schema now names a damaged file before any service starts.
	if err := db.exec("SELECT 1 FROM namespaces LIMIT 1"); err != nil {
		return nil, fmt.Errorf("open %s: %w; if it is damaged, restore the folder from a backup, or move the folder away to start with no tasks", path, err)
	}
	if err := db.exec(indexing()); err != nil {
		return nil, fmt.Errorf("index %s: %w", path, err)
	}
	return db, nil
}

// readFormat refuses state in a format that we cannot read. In a folder with no
// database yet it records ours, so a database never exists without one.
func readFormat(dir string, hasDatabase bool) (int, error) {
	path := filepath.Join(dir, formatFile)
	data, err := os.ReadFile(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return 0, err
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(data)))
	switch {
	case err == nil && found > format:
		return 0, fmt.Errorf("%s has format %d, from a newer Sluice, and this one reads format %d: upgrade Sluice, or use another SLUICE_HOME", dir, found, format)
	case !hasDatabase && (missing || found > 0):
		return format, writeFormat(dir)
	case err == nil && found > 0:
		return found, nil
	default:
		return 0, fmt.Errorf("%s is missing or damaged, so the database's format is unknown: restore the folder from a backup, or move it away to start with no tasks", path)
	}
}

func writeFormat(dir string) error {
	return writeFile(filepath.Join(dir, formatFile), fmt.Appendf(nil, "%d\n", format))
}

// createDatabase builds the tables and the namespace in a draft, which takes
// its place only once it is whole.
func createDatabase(path string) error {
	// SQLite would apply the log of a deleted database to the new one.
	if err := errors.Join(removeFile(path+"-wal"), removeFile(path+"-shm")); err != nil {
		return err
	}
	if err := writeDraft(path, nil); err != nil {
		return err
	}
	draft := sqliteConfig(path+draftSuffix, "memory", "off")
	if err := schema.SetupSchema(draft); err != nil {
		return err
	}
	namespace, err := schema.NewNamespaceConfig(clusterName, Namespace, false, nil)
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)
	if err := schema.CreateNamespaces(draft, namespace); err != nil {
		return err
	}
	if err := nameSearchAttributes(draft); err != nil {
		return err
	}
	return commitDraft(path)
}

func sqliteConfig(path, journalMode, synchronous string) *config.SQL {
	return &config.SQL{
		PluginName: sqlite.PluginName,
		// Temporal pastes the name into a file: URI.
		DatabaseName: (&url.URL{Path: path}).EscapedPath(),
		ConnectAttributes: map[string]string{
			"mode":         "rw",
			"journal_mode": journalMode,
			"synchronous":  synchronous,
			"busy_timeout": "10000",
			// Temporal keeps one connection per URI until the process ends. This
			// pragma, which SQLite ignores, makes the URI unique, so that a later
			// start never gets a connection to a file that was since replaced.
			"sluice_instance": "i" + rand.Text(),
		},
	}
}

// checkpoint empties the write-ahead log into the database file, which is then
// complete by itself.
func (d *database) checkpoint() error {
	if err := d.exec("PRAGMA wal_checkpoint(TRUNCATE)"); err != nil {
		return fmt.Errorf("checkpoint %s: %w", databaseFile, err)
	}
	return nil
}

// exec runs a statement on the connection that the services share.
func (d *database) exec(statement string) error {
	db, err := sql.NewSQLAdminDB(sqlplugin.DbKindMain, d.config, resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		return err
	}
	return errors.Join(db.Exec(statement), db.Close())
}
