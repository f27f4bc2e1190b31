package guest

import (
	"slices"
	"strings"

	"github.com/sluice-run/sluice/internal/wire"
)

// reserved are the variables that an image cannot set, beside those that name the
// trust store in baseEnv. Its own authorities would trust no connection here.
var reserved = []string{
	"HOME", "USER", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "PIP_CERT", "NPM_CONFIG_CAFILE", "CARGO_HTTP_CAINFO", "NIX_SSL_CERT_FILE",
}

// useImageEnv takes the image's ENV, which goes over baseEnv and under the task's.
func (s *steps) useImageEnv(env []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.imageEnv = nil
	for _, entry := range env {
		switch name, value, _ := strings.Cut(entry, "="); {
		case slices.Contains(reserved, strings.ToUpper(name)), slices.Contains(baseEnv, name+"="+wire.CABundle), strings.HasPrefix(name, "SLUICE_"):
		case name != "PATH":
			s.imageEnv = append(s.imageEnv, entry)
		case value != "":
			s.imageEnv = append(s.imageEnv, "PATH="+wire.UserHome+"/.local/bin:"+value)
		}
	}
}
