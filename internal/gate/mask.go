package gate

import (
	"bytes"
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

// with adds secrets, also as a URL or a JSON string would spell them.
func (m mask) with(secrets []string) mask {
	for _, secret := range secrets {
		if len(secret) < minMasked {
			continue
		}
		quoted, _ := json.Marshal(secret) // a string always can be
		inJSON := string(quoted[1 : len(quoted)-1])
		for _, form := range []string{secret, url.QueryEscape(secret), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)} {
			if !slices.ContainsFunc(m, func(known []byte) bool { return string(known) == form }) {
				m = append(m, []byte(form))
			}
		}
	}
	return m
}

func (m mask) apply(p []byte) {
	for _, secret := range m {
		for rest := p; ; {
			at := bytes.Index(rest, secret)
			if at < 0 {
				break
			}
			copy(rest[at:], bytes.Repeat([]byte{'*'}, len(secret)))
			rest = rest[at+len(secret):]
		}
	}
}

func (m mask) text(s string) string {
	p := []byte(s)
	m.apply(p)
	return string(p)
}

func (m mask) header(fields http.Header) wire.Header {
	header := wire.HeaderOf(fields)
	for name, values := range header {
		for _, value := range values {
			m.apply(value)
		}
		if slices.ContainsFunc(m, func(secret []byte) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(string(secret))) }) {
			delete(header, name)
		}
	}
	return header
}

// copy holds back only an end that could be the start of a secret, so a stream
// is not delayed.
func (m mask) copy(w io.Writer, r io.Reader) error {
	longest := 0
	for _, secret := range m {
		longest = max(longest, len(secret))
	}
	buffer := make([]byte, wire.MaxData+longest)
	for held := 0; ; {
		n, err := r.Read(buffer[held : held+wire.MaxData])
		data := buffer[:held+n]
		m.apply(data)
		ready := len(data)
		if !errors.Is(err, io.EOF) {
			ready -= m.partial(data)
		}
		if _, err := w.Write(data[:ready]); err != nil {
			return err
		}
		held = copy(buffer, data[ready:])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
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
