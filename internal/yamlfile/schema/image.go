package schema

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

const maxReference = 512

// IsImagePath reports whether text names an image by its path on the host.
func IsImagePath(text string) bool {
	return strings.HasPrefix(text, "/") || strings.HasPrefix(text, ".")
}

// CheckReference says why text is not a reference to an image in a registry.
func CheckReference(text string) error {
	const form = "write [REGISTRY/]NAME[:TAG][@sha256:DIGEST] with a name in lower case, such as golang:1.26"
	if len(text) > maxReference {
		return fmt.Errorf("an image's reference may have %d bytes; %s", maxReference, form)
	}
	if IsImagePath(text) || strings.HasPrefix(text, "~") || strings.HasSuffix(text, ".tar") {
		return errors.New("only `sluice run --image` and `images` in sluice.yml can name an image by its path, which starts with / or ./")
	}
	ref, err := name.ParseReference(text)
	if err != nil || strings.Contains(text, "..") || strings.Contains(text, "//") || strings.Contains(text, "/./") || strings.HasSuffix(text, ":") {
		// Not quoted, since it may hold a password.
		return errors.New("this is not an image's reference; " + form)
	}
	if _, pinned := ref.(name.Digest); pinned && !strings.HasPrefix(ref.Identifier(), "sha256:") {
		return errors.New("an image's digest must be a SHA-256; " + form)
	}
	return nil
}
