package config

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/sluice-run/sluice/internal/yamlfile"
)

// AWS is a role that tasks may assume.
type AWS struct {
	Role, Region, ExternalID string
	// Endpoint takes every call in place of AWS, and STSEndpoint only the host's own
	// calls to STS. Either may be empty.
	Endpoint, STSEndpoint string
}

// These are slow to compile, and most files have no use for them.
const (
	roleARN    = `^arn:aws[a-z-]*:iam::[0-9]{12}:role/[\w+=,.@/-]{1,576}$`
	regionName = `^[a-z]{2,4}(-[a-z]+){1,2}-[0-9]{1,2}$`
	externalID = `^[\w+=,.@:/-]{2,1000}$`
)

// RegionIn returns the role's region, or else that of the environment.
func (a AWS) RegionIn(env Env) string {
	return cmp.Or(a.Region, env.Get("AWS_REGION"), env.Get("AWS_DEFAULT_REGION"), "us-east-1")
}

func readAWS(n yamlfile.Node) *AWS {
	a := &AWS{}
	matching := func(into *string, form, example string) func(yamlfile.Node) {
		return func(n yamlfile.Node) {
			var ok bool
			if *into, ok = n.Word(); ok && !regexp.MustCompile(form).MatchString(*into) {
				n.Failf("%s is not in the form that AWS uses; write it like %s", n.Name(), example)
			}
		}
	}
	keys := n.Fields(yamlfile.Fields{
		"role":         matching(&a.Role, roleARN, "arn:aws:iam::123456789012:role/reports"),
		"region":       matching(&a.Region, regionName, "eu-west-2"),
		"external_id":  matching(&a.ExternalID, externalID, "acme-sluice"),
		"endpoint":     func(n yamlfile.Node) { a.Endpoint = readOrigin(n) },
		"sts_endpoint": func(n yamlfile.Node) { a.STSEndpoint = readOrigin(n) },
	})
	if !keys["role"] {
		n.Failf(`"aws" names no role; add "role: arn:aws:iam::123456789012:role/NAME"`)
	}
	return a
}

func readOrigin(n yamlfile.Node) string {
	address := strings.TrimSuffix(readServiceURL(n), "/")
	if u, err := url.Parse(address); err == nil && u.Path+u.RawQuery != "" {
		n.Failf("%s is only a scheme and a host; leave out the path", n.Name())
	}
	return address
}
