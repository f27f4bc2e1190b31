package toolchain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/sluice-run/sluice/internal/gate"
)

var firstFile = regexp.MustCompile(`href=["']([^"']+\.(?:whl|tar\.gz))["'#?]`)

// downloads asks an index for the other address that its clients need. It returns
// "" if they need none.
func (h Host) downloads(ctx context.Context, ecosystem, index string) (string, error) {
	switch ecosystem {
	case "go":
		return h.checksums(ctx, index)
	case "cargo":
		text, err := h.get(ctx, index+"/config.json")
		if err != nil {
			return "", err
		}
		var settings struct {
			DL string `json:"dl"`
		}
		if json.Unmarshal([]byte(text), &settings) != nil || settings.DL == "" {
			return "", errors.New("its config.json has no dl")
		}
		if fixed, _, marked := strings.Cut(settings.DL, "{"); marked {
			settings.DL = fixed[:strings.LastIndex(fixed, "/")+1]
		}
		return plain(index, settings.DL)
	case "pypi":
		// Every mirror of the public index has pip itself.
		text, err := h.get(ctx, index+"/pip/")
		if err != nil {
			return "", err
		}
		match := firstFile.FindStringSubmatch(text)
		if match == nil {
			return "", errors.New("its page for pip links to no file")
		}
		file, err := plain(index+"/pip/", html.UnescapeString(match[1]))
		if err != nil || strings.HasPrefix(file, index+"/") {
			return "", err
		}
		return fileRoot(file)
	}
	return "", nil
}

// fileRoot returns the folder that holds all files like this one.
func fileRoot(file string) (string, error) {
	u, err := url.Parse(file)
	if err != nil {
		return "", err
	}
	for _, folder := range []string{"/packages/", "/+f/", "/files/"} {
		if before, _, ok := strings.Cut(u.Path, folder); ok {
			return u.Scheme + "://" + u.Host + path.Clean(before+folder), nil
		}
	}
	return "", fmt.Errorf("its files are in no folder of a known name, on %s", u.Host)
}

// plain resolves a link, and drops what could be a secret.
func plain(base, link string) (string, error) {
	from, err := url.Parse(base)
	if err != nil {
		return "", err
	}
	u, err := from.Parse(link)
	if err != nil {
		return "", errors.New("it names an address that is not a URL")
	}
	return u.Scheme + "://" + u.Host + u.EscapedPath(), nil
}

// checksums returns the checksum database, unless the proxy serves that too.
func (h Host) checksums(ctx context.Context, index string) (string, error) {
	setting := strings.Fields(h.run(ctx, "go", "env", "GOSUMDB"))
	if len(setting) == 0 || setting[0] == "off" {
		return "", nil
	}
	name, _, _ := strings.Cut(setting[0], "+")
	_, err := h.get(ctx, index+"/sumdb/"+name+"/supported")
	if errors.Is(err, errAbsent) {
		return "https://" + name, nil
	}
	return "", err
}

var errAbsent = errors.New("it has no such page")

// get sends no credential, and follows no redirect.
func (h Host) get(ctx context.Context, address string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	proxies, err := h.Config.Proxies(ctx, h.Env)
	if err != nil {
		return "", err
	}
	route := gate.Route{Hosts: map[string]gate.Host{}, Roots: h.Env.Get("SSL_CERT_FILE"), MoreRoots: h.Config.CA, Proxies: gate.Proxies(proxies), Private: true}
	for name, host := range h.Config.Hosts {
		route.Hosts[name] = gate.Host(host)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	reply, err := gate.NewNetwork(route).Client().Transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusOK:
		text, err := io.ReadAll(io.LimitReader(reply.Body, maxRead))
		return string(text), err
	case http.StatusNotFound, http.StatusGone:
		return "", errAbsent
	}
	return "", fmt.Errorf("it answered with status %d", reply.StatusCode)
}
