// Package s3 is a bucket in S3, or in a service that speaks its API.
package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/sluice-run/sluice/internal/bucket"
)

// partSize is how much of an object is in memory at once. S3 takes 10,000 parts.
const partSize = 16 << 20

// Options says where a bucket is.
type Options struct {
	// URL is the service's. Empty means AWS.
	URL            string
	Region, Bucket string
	// Prefix is the folder that all keys are in, or "".
	Prefix      string
	Credentials aws.CredentialsProvider
	HTTP        *http.Client
}

type store struct {
	client *s3.Client
	bucket *string
	prefix string
}

// New returns the bucket. It does not reach it.
func New(o Options) bucket.Bucket {
	settings := s3.Options{
		Region: o.Region, Credentials: o.Credentials, HTTPClient: impatient{o.HTTP},
		// Not every service takes the newer checksums, and objects are authenticated anyway.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
		Retryer: retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxBackoff, r.RateLimiter = time.Second, ratelimit.None
			r.Retryables = append(r.Retryables, retry.RetryableErrorCode{Codes: map[string]struct{}{"ConditionalRequestConflict": {}}})
		}),
	}
	if o.URL != "" {
		settings.BaseEndpoint, settings.UsePathStyle = &o.URL, true
	}
	s := store{client: s3.New(settings), bucket: &o.Bucket}
	if o.Prefix != "" {
		s.prefix = o.Prefix + "/"
	}
	return s
}

func (s store) key(key string) *string { return new(s.prefix + key) }

func code(err error) string {
	if failure, ok := errors.AsType[smithy.APIError](err); ok {
		return failure.ErrorCode()
	}
	return ""
}

func version(etag *string) bucket.Version {
	return bucket.Version(strings.Trim(aws.ToString(etag), `"`))
}

func (s store) Get(ctx context.Context, key string) (io.ReadCloser, bucket.Version, error) {
	out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: s.bucket, Key: s.key(key)})
	if code(err) == "NoSuchKey" {
		return nil, "", &fs.PathError{Op: "get", Path: key, Err: fs.ErrNotExist}
	} else if err != nil {
		return nil, "", outage(err)
	}
	return out.Body, version(out.ETag), nil
}

func (s store) Swap(ctx context.Context, key string, old bucket.Version, data []byte) (bucket.Version, error) {
	in := &s3.PutObjectInput{Bucket: s.bucket, Key: s.key(key), Body: bytes.NewReader(data), IfNoneMatch: new("*")}
	if old != "" {
		in.IfNoneMatch, in.IfMatch = nil, new(`"`+string(old)+`"`)
	}
	out, err := s.client.PutObject(ctx, in)
	if code(err) == "PreconditionFailed" || code(err) == "NoSuchKey" {
		return "", bucket.ErrConflict
	} else if err != nil {
		return "", outage(err)
	}
	return version(out.ETag), nil
}

func (s store) Put(ctx context.Context, key string, r io.Reader) error {
	var part bytes.Buffer
	if _, err := part.ReadFrom(io.LimitReader(r, partSize)); err != nil {
		return err
	}
	if part.Len() < partSize {
		_, err := s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: s.bucket, Key: s.key(key), Body: bytes.NewReader(part.Bytes())})
		return outage(err)
	}
	upload, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: s.bucket, Key: s.key(key)})
	if err != nil {
		return outage(err)
	}
	if err = s.putParts(ctx, key, upload.UploadId, &part, r); err != nil {
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_, _ = s.client.AbortMultipartUpload(brief, &s3.AbortMultipartUploadInput{Bucket: s.bucket, Key: s.key(key), UploadId: upload.UploadId}) // failing costs only room
	}
	return err
}

// putParts uploads part, and then the rest.
func (s store) putParts(ctx context.Context, key string, id *string, part *bytes.Buffer, rest io.Reader) error {
	var all types.CompletedMultipartUpload
	for number := int32(1); part.Len() > 0; number++ {
		out, err := s.client.UploadPart(ctx, &s3.UploadPartInput{Bucket: s.bucket, Key: s.key(key), UploadId: id, PartNumber: &number, Body: bytes.NewReader(part.Bytes())})
		if err != nil {
			return fmt.Errorf("part %d: %w", number, outage(err))
		}
		all.Parts = append(all.Parts, types.CompletedPart{ETag: out.ETag, PartNumber: new(number)})
		part.Reset()
		if _, err := part.ReadFrom(io.LimitReader(rest, partSize)); err != nil {
			return err
		}
	}
	_, err := s.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{Bucket: s.bucket, Key: s.key(key), UploadId: id, MultipartUpload: &all})
	return outage(err)
}

func (s store) List(ctx context.Context, dir, after string) (entries []bucket.Entry, err error) {
	in := &s3.ListObjectsV2Input{Bucket: s.bucket, Prefix: s.key(dir + "/")}
	if after != "" {
		in.StartAfter = s.key(after)
	}
	for pages := s3.NewListObjectsV2Paginator(s.client, in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, outage(err)
		}
		for _, object := range page.Contents {
			entries = append(entries, bucket.Entry{Key: strings.TrimPrefix(aws.ToString(object.Key), s.prefix), Version: version(object.ETag)})
		}
	}
	return entries, nil
}

func (s store) Delete(ctx context.Context, key string) error {
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: s.bucket, Key: s.key(key)})
	return outage(err)
}
