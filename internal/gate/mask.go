package gate

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

// minMasked is the length below which a secret is not looked for: it would be
// found by chance, and spoil replies.
const minMasked = 8

// mask overwrites secrets with as many asterisks, so that lengths stay true.
type mask [][]byte

// with adds secrets, also as a URL, a JSON string or base64 would spell them.
func (m mask) with(secrets []string) mask {
	for _, secret := range secrets {
		if len(secret) < minMasked {
			continue
		}
		quoted, _ := json.Marshal(secret) // a string always can be
		inJSON := string(quoted[1 : len(quoted)-1])
		for _, form := range append(inBase64(secret), secret, url.QueryEscape(secret), url.PathEscape(secret), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)) {
			if !slices.ContainsFunc(m, func(known []byte) bool { return string(known) == form }) {
				m = append(m, []byte(form))
			}
		}
	}
	return m
}

// inBase64 returns the characters that come from the secret alone, wherever in
// the encoded text it starts.
func inBase64(secret string) (forms []string) {
	for skip := range 3 {
		whole := []byte(secret[skip : len(secret)-(len(secret)-skip)%3])
		if len(whole) >= minMasked {
			forms = append(forms, base64.RawStdEncoding.EncodeToString(whole), base64.RawURLEncoding.EncodeToString(whole))
		}
	}
	return forms
}

// cover overwrites in shown each place where plain has a secret. It looks in
// plain, so that of two secrets that overlap, one does not hide the other.
func (m mask) cover(shown, plain []byte) {
	for _, secret := range m {
		for from := 0; ; from++ {
			at := bytes.Index(plain[from:], secret)
			if at < 0 {
				break
			}
			from += at
			for i := range secret {
				shown[from+i] = '*'
			}
		}
	}
}

func (m mask) text(s string) string {
	shown := []byte(s)
	m.cover(shown, []byte(s))
	return string(shown)
}

// error masks an error, in which a server's malformed reply may be quoted.
func (m mask) error(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errReset):
		return errReset
	}
	return errors.New(m.text(err.Error()))
}

func (m mask) header(fields http.Header) wire.Header {
	header := wire.HeaderOf(fields)
	for name, values := range header {
		for _, value := range values {
			m.cover(value, bytes.Clone(value))
		}
		if slices.ContainsFunc(m, func(secret []byte) bool {
			return len(name) >= len(secret) && strings.Contains(strings.ToLower(name), strings.ToLower(string(secret)))
		}) {
			delete(header, name)
		}
	}
	return header
}

// copy holds back only an end that could be the start of a secret, so a stream
// is not delayed. It stops when ctx ends, however much r still has.
func (m mask) copy(ctx context.Context, w io.Writer, r io.Reader) error {
	longest := 0
	for _, secret := range m {
		longest = max(longest, len(secret))
	}
	one, other := wire.Borrow(), wire.Borrow()
	defer one.Return()
	defer other.Return()
	room := wire.MaxData + longest
	plain, shown := slices.Grow(one[:0], room)[:room], slices.Grow(other[:0], room)[:room]
	clean := sieve{mask: m}
	for held := 0; ctx.Err() == nil; {
		n, err := r.Read(plain[held : held+wire.MaxData])
		end := held + n
		ready := end
		if !errors.Is(err, io.EOF) {
			ready -= m.partial(plain[:end])
		}
		from := plain
		if !bytes.Equal(shown[:held], plain[:held]) || !clean.passes(plain[:end]) {
			from = shown
			copy(shown[held:], plain[held:end])
			m.cover(shown, plain[:end])
		}
		if _, err := w.Write(from[:ready]); err != nil {
			return err
		}
		copy(shown, from[ready:end])
		held = copy(plain, plain[ready:end])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// partial returns the length of the longest end of p that starts a secret.
func (m mask) partial(p []byte) int {
	longest := 0
	for _, secret := range m {
		for n := min(len(p), len(secret)-1); n > longest; n-- {
			if p[len(p)-n] == secret[0] && bytes.HasSuffix(p, secret[:n]) {
				longest = n
			}
		}
	}
	return longest
}
