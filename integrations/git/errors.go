package git

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/sluice-run/sluice/internal/changeset"
)

// ErrRefused is wrapped by every error of Commit that is the changes' own fault.
var ErrRefused = changeset.ErrRefused

// Permanent reports whether err is one that trying again cannot help: no such
// repository, refused credentials, a branch that is taken, no git program, a
// refused changeset and the like.
func Permanent(err error) bool {
	var p permanentError
	return errors.As(err, &p) || errors.Is(err, ErrRefused)
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func permanent(format string, args ...any) error {
	return permanentError{fmt.Errorf(format, args...)}
}

const (
	maxCaptured = 64 << 10 // of git's standard error
	maxMessage  = 2 << 10  // of that, in an error
)

// Git has one exit status for most failures, so only its words tell them apart.
var (
	passing      = regexp.MustCompile(`(?i)returned error: (408|429|5\d\d)|rate limit|internal server error|try again`)
	unauthorised = regexp.MustCompile(`(?i)could not read (username|password)|authentication failed|permission denied \(|returned error: 40[13]`)
	lasting      = regexp.MustCompile(`(?i)repository .*not found|not a git repository|does not appear to be a git repository|` +
		`returned error: (30\d|4\d\d)|host key verification failed|certificate|permission to .* denied|access denied|` +
		`dubious ownership|transport '.*' not allowed|mismatched algorithms|cannot change to|bad object|not a tree object|` +
		`hook declined|refusing to|\[remote rejected\].*(declined|protected|not allowed|checked out|denied)`)
	userInURL = regexp.MustCompile(`://[^/@\s]+@`)
)

// failure explains why a run of git failed, in git's words and without secrets.
func failure(verb string, cause error, said string, secrets []string) error {
	for _, secret := range secrets {
		said = strings.ReplaceAll(said, secret, "[redacted]")
	}
	said = userInURL.ReplaceAllString(said, "://")
	// A server can say anything, and this ends up on a terminal.
	said = strings.Join(strings.FieldsFunc(said, func(c rune) bool { return c == ' ' || !unicode.IsPrint(c) }), " ")
	text := said
	if len(text) > maxMessage {
		text = text[:maxMessage] + "…"
	}
	text = strings.ToValidUTF8(text, "?")
	err := fmt.Errorf("git %s: %s (%w)", verb, text, cause)
	switch {
	case passing.MatchString(said):
		return err
	case unauthorised.MatchString(said):
		return permanent("the credentials are missing or were refused: %w", err)
	case lasting.MatchString(said):
		return permanentError{err}
	}
	return err
}
