package call

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/policy"
)

// TestEveryRouteIsNamedAsItself would notice a route that another hides, or that cannot be reached.
func TestEveryRouteIsNamedAsItself(t *testing.T) {
	fill := strings.NewReplacer("{}", "x1", "{+}", "x1/x2")
	for host, api := range apis() {
		if !slices.Contains(globalHosts, host) {
			host += ".eu-west-2"
		}
		for _, route := range api.routes {
			target := "/" + fill.Replace(route.shape()) + "?" + route.marker + "=" + route.value
			u, err := policy.ParseURL("https://" + host + ".amazonaws.com" + strings.TrimSuffix(target, "?="))
			at, known := Locate(u.Host())
			if err != nil || !known {
				t.Fatalf("%s%s is not at AWS: %v", host, target, err)
			}
			c, err := Name(Request{Endpoint: at, Account: "123456789012", Method: route.method, URL: u, Header: http.Header{}, Body: []byte("{}")})
			if refused := HandsOut(api.service + ":" + route.operation); refused != (err != nil) {
				t.Errorf("%s %s: %v", route.method, u, err)
			}
			for _, want := range route.actions {
				if err == nil && !slices.ContainsFunc(c.Actions, func(a policy.Action) bool { return strings.Fields(a.String())[1] == api.service+":"+want }) {
					t.Errorf("%s %s is %v, and not %s", route.method, u, c.Actions, want)
				}
			}
			if len(c.Actions) > len(route.actions) {
				t.Logf("%s %s is %v", route.method, u, c.Actions)
			}
		}
	}
}
