package embedded

import (
	"context"
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence/serialization"
	"go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/resolver"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice-run/sluice/internal/task"
)

// settleNamespace gives the namespace its search attributes and, unless it is zero,
// its retention. It runs before the services, which would notice a change only in a minute.
func (d *database) settleNamespace(ctx context.Context, retention time.Duration) (err error) {
	db, err := sql.NewSQLDB(sqlplugin.DbKindMain, d.config, resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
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
	config, changed := detail.GetConfig(), false
	if config.CustomSearchAttributeAliases == nil {
		config.CustomSearchAttributeAliases = map[string]string{}
	}
	for i, name := range task.AttributeNames() {
		if column := fmt.Sprintf("Keyword%02d", i+1); config.CustomSearchAttributeAliases[column] != name {
			config.CustomSearchAttributeAliases[column], changed = name, true
		}
	}
	if retention > 0 && config.GetRetention().AsDuration() != retention {
		config.Retention, changed = durationpb.New(retention), true
	}
	if !changed {
		return nil
	}
	blob, err := serializer.NamespaceDetailToBlob(detail)
	if err != nil {
		return err
	}
	row.Data, row.DataEncoding = blob.GetData(), blob.GetEncodingType().String()
	_, err = db.UpdateNamespace(ctx, &row)
	return err
}
