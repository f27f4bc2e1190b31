// Package access issues and checks the tokens with which people call a team's
// server. Only a token's hash is kept.
package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/bucket"
	"github.com/sluice-run/sluice/internal/task"
)

// Format is the version of a stored token.
const Format = 1

const (
	folder = "tokens"
	// prefix lets a secret scanner know a token.
	prefix = "sluice_"
)

// Token is what may be known of a token.
type Token struct {
	ID string `json:"id"`
	// Person is a name under `people` in the operator's file.
	Person   string    `json:"person"`
	ReadOnly bool      `json:"read_only"`
	Created  time.Time `json:"created"`
	Expires  time.Time `json:"expires"`
}

type stored struct {
	Format int `json:"format"`
	Token
	Hash []byte `json:"hash"`
}

// Why a token is refused.
var (
	ErrUnknown = errors.New("the token is unknown, or was revoked")
	ErrExpired = errors.New("the token has expired")
)

func key(id string) string { return folder + "/" + id + ".json" }

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// Issue makes a token. Its secret cannot be had again.
func Issue(ctx context.Context, b bucket.Bucket, person string, readOnly bool, life time.Duration) (token Token, secret string, err error) {
	now := time.Now().UTC().Truncate(time.Second)
	token = Token{ID: task.NewID(), Person: person, ReadOnly: readOnly, Created: now, Expires: now.Add(life)}
	secret = prefix + token.ID + "_" + rand.Text()
	_, err = bucket.SwapJSON(ctx, b, key(token.ID), "", stored{Format: Format, Token: token, Hash: hash(secret)})
	return token, secret, err
}

// Check returns the token that has this secret, if it is good now.
func Check(ctx context.Context, b bucket.Bucket, secret string) (Token, error) {
	id, _, _ := strings.Cut(strings.TrimPrefix(secret, prefix), "_")
	s, err := read(ctx, b, id)
	switch {
	case err != nil:
		return Token{}, err
	case subtle.ConstantTimeCompare(s.Hash, hash(secret)) != 1:
		return Token{}, ErrUnknown
	case !time.Now().Before(s.Expires):
		return Token{}, ErrExpired
	}
	return s.Token, nil
}

func read(ctx context.Context, b bucket.Bucket, id string) (stored, error) {
	if !task.ValidID(id) {
		return stored{}, ErrUnknown
	}
	s, _, err := bucket.ReadJSON[stored](ctx, b, key(id))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return s, ErrUnknown
	case err == nil && s.Format > Format:
		return s, fmt.Errorf("token %s has format %d and this Sluice reads %d; upgrade Sluice", id, s.Format, Format)
	}
	return s, err
}

// List returns every token, oldest first.
func List(ctx context.Context, b bucket.Bucket) ([]Token, error) {
	entries, err := b.List(ctx, folder, "")
	if err != nil {
		return nil, err
	}
	tokens := []Token{}
	for _, entry := range entries {
		s, err := read(ctx, b, strings.TrimSuffix(strings.TrimPrefix(entry.Key, folder+"/"), ".json"))
		if err == nil {
			tokens = append(tokens, s.Token)
		} else if !errors.Is(err, ErrUnknown) {
			return nil, err
		}
	}
	slices.SortStableFunc(tokens, func(a, b Token) int { return a.Created.Compare(b.Created) })
	return tokens, nil
}

// Revoke ends a token, and returns it.
func Revoke(ctx context.Context, b bucket.Bucket, id string) (Token, error) {
	s, err := read(ctx, b, id)
	if err != nil {
		return Token{}, err
	}
	return s.Token, b.Delete(ctx, key(id))
}
