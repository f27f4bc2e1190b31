package host

import (
	"context"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/sandbox/image"
)

// Prune brings the cache down to size bytes, as far as nothing needs what is in it.
func Prune(ctx context.Context, env config.Env, size int64) (image.Pruned, error) {
	cache, err := store.CacheDir(env.Get)
	if err != nil {
		return image.Pruned{}, err
	}
	return image.Prune(ctx, cache, size)
}
