// Package call names a request to AWS as IAM actions on resources. It does no I/O.
//
// What it cannot name with certainty is its service's unknown operation. What two
// readers could take for different calls is an error.
package call

import (
	"regexp"
	"slices"
	"strings"
)

// Endpoint is one of AWS's own API hosts.
type Endpoint struct {
	// Service is the name that requests are signed for.
	Service, Region string
	// Bucket is set if the host names one.
	Bucket string
	// unusual marks a host whose operations are not those of its service.
	unusual bool
	// routes is nil unless the host names its operations by method and path.
	routes *api
}

const (
	regionPattern = `[a-z]{2,4}(?:-[a-z]+){1,2}-[0-9]{1,2}`
	// homeRegion is where the hosts without a region are.
	homeRegion = "us-east-1"
)

var (
	s3Host       = regexp.MustCompile(`^(?:(.+)\.)?s3(?:-fips)?(?:(?:\.dualstack)?[.-](` + regionPattern + `))?$`)
	regionalHost = regexp.MustCompile(`^((?:api\.|streams\.)?[a-z][a-z0-9-]*?)(?:-fips)?\.(` + regionPattern + `)$`)
	anyHost      = regexp.MustCompile(`^(.+?)(?:-fips)?\.(` + regionPattern + `)$`)
	globalHosts  = []string{"cloudfront", "iam", "route53", "sts"}
	// signedAs holds the hosts that are not named for their service.
	signedAs = map[string]string{"streams.dynamodb": "dynamodb"}
)

// AtAWS reports whether a host is in one of AWS's domains. Many such hosts are its customers'.
func AtAWS(host string) bool {
	return slices.ContainsFunc([]string{".amazonaws.com", ".amazonaws.com.cn", ".api.aws"}, func(domain string) bool {
		return strings.HasSuffix(host, domain)
	})
}

// MayBeS3 reports whether a host at AWS is one of S3's, in any of their forms.
func MayBeS3(host string) bool {
	return slices.ContainsFunc(strings.Split(host, "."), func(label string) bool { return strings.HasPrefix(label, "s3") })
}

// Locate recognises a host that AWS itself answers at. Nothing is signed for any
// other, since a customer's server, such as an API gateway, would see the session's token.
func Locate(host string) (Endpoint, bool) {
	name, ok := strings.CutSuffix(strings.TrimSuffix(host, ".cn"), ".amazonaws.com")
	if !ok {
		return Endpoint{}, false
	}
	if m := s3Host.FindStringSubmatch(name); m != nil {
		if m[2] == "" {
			m[2] = homeRegion
		}
		return Endpoint{Service: "s3", Region: m[2], Bucket: m[1]}, true
	}
	if slices.Contains(globalHosts, name) {
		return Endpoint{Service: name, Region: homeRegion, routes: apis()[name]}, true
	}
	if m := anyHost.FindStringSubmatch(name); m != nil && apis()[m[1]] != nil {
		routes := apis()[m[1]]
		return Endpoint{Service: routes.service, Region: m[2], routes: routes}, true
	}
	m := regionalHost.FindStringSubmatch(name)
	if m == nil || MayBeS3(m[1]) {
		return Endpoint{}, false
	}
	if service, ok := signedAs[m[1]]; ok {
		return Endpoint{Service: service, Region: m[2], unusual: true}, true
	}
	return Endpoint{Service: strings.TrimPrefix(m[1], "api."), Region: m[2]}, true
}

// Partition returns the second part of the ARNs in the endpoint's region.
func (e Endpoint) Partition() string {
	switch {
	case strings.HasPrefix(e.Region, "cn-"):
		return "aws-cn"
	case strings.HasPrefix(e.Region, "us-gov-"):
		return "aws-us-gov"
	}
	return "aws"
}
