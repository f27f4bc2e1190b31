package packages

import (
	"net/http"
	"strings"

	"github.com/sluice-run/sluice/policy"
)

// Examples returns a read of a package from each of an ecosystem's addresses.
func (r Registries) Examples(ecosystem string) (actions []policy.Action) {
	for _, address := range r[ecosystem] {
		u, _ := policy.ParseURL(strings.TrimSuffix(address.base, "/") + "/a-package") // HTTP refuses the zero URL
		if action, err := policy.HTTP(http.MethodGet, u); err == nil {
			actions = append(actions, action.AtRegistry(ecosystem, true))
		}
	}
	return actions
}
