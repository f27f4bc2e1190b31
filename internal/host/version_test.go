package host

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-run/sluice/internal/config"
)

func TestVersionsAreOrderedAsTheirMakersMeanThem(t *testing.T) {
	for _, c := range []struct {
		have, least string
		older       bool
	}{
		{"7.2.22 (Debian 1:7.2+dfsg-7+deb12u18)", "10.0", true},
		{"10.0.0", "10", false},
		{"10", "10.0.0", false},
		{"6.1.99-1", "6.1.100", true},
		{"1.1.5+ds1", "v1.1.5", false},
		{"0.0~20221219.0", "20221219", false},
		{"0.0~20221219.0", "20221220", true},
		{"release-20260907.0", "20260101", false},
		{"VERSION_MISSING", "20260101", true},
		{"VERSION_MISSING", "", false},
	} {
		if got := (part{version: c.have}).olderThan(c.least); got != c.older {
			t.Errorf("%s older than %s: %v", c.have, c.least, got)
		}
	}
}

func TestDoctorWarnsOfWhatIsOld(t *testing.T) {
	now := time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	minimum := config.Minimum{Versions: map[string]string{"crun": "1.25"}}
	for _, c := range []struct {
		part
		built   time.Time
		warning string
	}{
		{part{"kernel", "6.1.195-1"}, now.Add(-10 * day), ""},
		{part{"kernel", "6.1.150-1"}, now.Add(-100 * day), "sluice setup --update"},
		{part{"firecracker", strings.TrimPrefix(FirecrackerRelease, "v")}, now, ""},
		{part{"firecracker", "1.9.1"}, now, "older than 1.16"},
		{part{"runsc", "release-20260907.0"}, now, ""},
		{part{"runsc", "0.0~20221219.0"}, now, "half a year"},
		{part{"runc", "1.1.5"}, now, "older than 1.2.8"},
		{part{"crun", "1.21"}, now, "not used: crun 1.21 is older than sandbox.minimum.crun"},
	} {
		got := c.check(minimum, c.built, now)
		if (got.Status == OK) != (c.warning == "") || !strings.Contains(got.Detail, c.warning) || !strings.Contains(got.Detail, c.version) {
			t.Errorf("%v: %+v, want %q", c.part, got, c.warning)
		}
	}
}
