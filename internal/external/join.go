package external

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/bucket/s3"
	"github.com/sluice-run/sluice/internal/cluster"
	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/gate"
	"github.com/sluice-run/sluice/internal/store"
	"github.com/sluice-run/sluice/internal/task"
)

// joinTime bounds reaching the bucket at the start.
const joinTime = time.Minute

// Role is what a machine does in its cluster. A command has neither part.
type Role struct{ Server, Worker bool }

// Join makes a state folder one of the cluster's that the operator's file names. It
// fails unless the bucket can fence a machine.
func Join(home *store.Home, cfg *config.Config, origin task.Origin, role Role) error {
	ctx, cancel := context.WithTimeout(context.Background(), joinTime)
	defer cancel()
	env := config.Env(origin.Env)
	objects, err := open(ctx, cfg, env)
	if err != nil {
		return err
	}
	if err := bucket.Probe(ctx, objects); err != nil {
		return fmt.Errorf("the bucket %s cannot be used: %w; check `storage` in sluice.yml", cfg.Storage.Bucket, err)
	}
	name, _ := os.Hostname()
	return home.Join(ctx, objects, cluster.New(objects, cluster.Machine{
		Holder: cluster.Holder{Host: home.Host()}, Name: fmt.Sprintf("%.100s", cmp.Or(env.Get("SLUICE_NAME"), name, home.Host())),
		Timeout: cmp.Or(cfg.Cluster.Timeout, config.DefaultTimeout), Server: role.Server, Worker: role.Worker, CPUs: runtime.NumCPU(),
	}), origin)
}

func open(ctx context.Context, cfg *config.Config, env config.Env) (bucket.Bucket, error) {
	storage := cfg.Storage
	var keys []string
	for _, source := range storage.Keys {
		key, err := source.Resolve(ctx, env)
		if err != nil {
			return nil, fmt.Errorf("storage.key: %w", err)
		}
		keys = append(keys, key)
	}
	route, err := cfg.Route(ctx, env)
	if err != nil {
		return nil, err
	}
	options := s3.Options{URL: storage.URL, Region: storage.Region, Bucket: storage.Bucket, Prefix: storage.Prefix, HTTP: gate.NewNetwork(route).Pooled()}
	if options.Credentials, err = signIn(ctx, storage, env); err != nil {
		return nil, err
	}
	objects, err := bucket.Encrypted(s3.New(options), keys...)
	if err != nil {
		return nil, fmt.Errorf("storage.key: %w", err)
	}
	return objects, nil
}

func signIn(ctx context.Context, storage *config.Storage, env config.Env) (aws.CredentialsProvider, error) {
	if storage.AccessKey == nil {
		found, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(storage.Region))
		return found.Credentials, err
	}
	id, err := storage.AccessKey.Resolve(ctx, env)
	if err != nil {
		return nil, fmt.Errorf("storage.access_key: %w", err)
	}
	secret, err := storage.SecretKey.Resolve(ctx, env)
	if err != nil {
		return nil, fmt.Errorf("storage.secret_key: %w", err)
	}
	return credentials.NewStaticCredentialsProvider(id, secret, ""), nil
}
