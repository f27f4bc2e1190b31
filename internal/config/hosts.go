package config

import (
	"errors"
	"net"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/yamlfile"
	"github.com/sluice-run/sluice/policy"
)

// Host says how to reach a host. Having an entry lets it be at a private address.
type Host struct {
	// Address is where to connect, in the same form as a key of Config.Hosts.
	// If it is empty, the host's own name is resolved.
	Address string
	// CA is the absolute path of a PEM file, or "".
	CA string
}

func (r reader) readHosts(n yamlfile.Node) {
	lines := map[string]int{}
	for _, entry := range n.Entries() {
		name := readAddress(entry.Key)
		if line, seen := lines[name]; seen && name != "" {
			entry.Key.Failf("the host %s already has an entry on line %d; keep one of them", name, line)
		}
		lines[name] = entry.Key.Line()
		var host Host
		entry.Value.Fields(yamlfile.Fields{
			"address": func(n yamlfile.Node) { host.Address = readAddress(n) },
			"ca":      func(n yamlfile.Node) { host.CA = r.readCA(n) },
		})
		r.Hosts[name] = host
	}
}

func (r reader) readCA(n yamlfile.Node) string {
	path, _ := n.Word()
	if strings.HasPrefix(path, "~/") {
		n.Failf(`~ is not expanded in "ca"; write the full path, or one from this file's folder`)
	}
	return resolve(r.dir, path)
}

func readAddress(n yamlfile.Node) string {
	text, ok := n.Word()
	if !ok {
		return ""
	}
	address, err := parseAddress(text)
	if err != nil {
		n.Failf("%v", err)
	}
	return address
}

func parseAddress(text string) (string, error) {
	if strings.ContainsAny(text, "/@*") {
		return "", errors.New("a host here has no scheme, user, path or wildcard; write NAME or NAME:PORT")
	}
	name, portText, err := net.SplitHostPort(text)
	if err != nil {
		return policy.ParseHost(text)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return "", errors.New("the port is not valid; use a number from 1 to 65535")
	}
	if name, err = policy.ParseHost(name); err != nil {
		return "", err
	}
	return net.JoinHostPort(name, strconv.FormatUint(port, 10)), nil
}
