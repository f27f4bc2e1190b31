package host

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-run/sluice/internal/config"
)

// part is a program that a sandbox's isolation rests on.
type part struct{ name, version string }

const day = 24 * time.Hour

// recent is, for each program, the oldest release that doctor does not warn of.
var recent = map[string]string{
	"firecracker": "1.16",  // the newest series when this list was made
	"qemu":        "10.0",  // Debian 13's
	"runc":        "1.2.8", // the first with the escapes of November 2025 closed
	"crun":        "1.20",
}

var (
	leadingNumbers = regexp.MustCompile(`\d+(\.\d+)*`)
	dated          = regexp.MustCompile(`20\d{6}(\.\d+)?`)
)

// numbers returns the part of a version that orders it. gVisor's are dates, to
// which distributions add a prefix.
func numbers(version string) []int {
	text := dated.FindString(version)
	if text == "" {
		text = leadingNumbers.FindString(version)
	}
	var all []int
	for field := range strings.SplitSeq(text, ".") {
		n, _ := strconv.Atoi(field) // what cannot be read is 0, and so older than any minimum
		all = append(all, n)
	}
	for len(all) > 0 && all[len(all)-1] == 0 {
		all = all[:len(all)-1]
	}
	return all
}

func (p part) olderThan(version string) bool {
	return slices.Compare(numbers(p.version), numbers(version)) < 0
}

func (p part) fix() string {
	switch p.name {
	case "kernel":
		return "run `sluice setup --update`"
	case "firecracker":
		return "run `sluice setup --update --driver firecracker`, or name a newer one with --firecracker"
	default:
		return "install a newer one"
	}
}

func (p part) tooOld(minimum config.Minimum) error {
	if least := minimum.Versions[p.name]; p.olderThan(least) {
		return fmt.Errorf("%s %s is older than sandbox.minimum.%s, %s; %s", p.name, p.version, p.name, least, p.fix())
	}
	return nil
}

// check reports a part's version. built is when a kernel was.
func (p part) check(minimum config.Minimum, built, now time.Time) Check {
	if err := p.tooOld(minimum); err != nil {
		return Check{p.name, Warning, "it is not used: " + err.Error()}
	}
	var lag string
	switch {
	case p.name == "kernel" && now.Sub(built) > 60*day:
		lag = "was built on " + built.Format(time.DateOnly)
	case p.name == "runsc" && p.olderThan(now.Add(-180*day).Format("20060102")):
		lag = "is over half a year old"
	case p.olderThan(recent[p.name]):
		lag = "is older than " + recent[p.name]
	default:
		return Check{p.name, OK, p.version}
	}
	if p.name == "kernel" || p.name == "firecracker" {
		return Check{p.name, Warning, fmt.Sprintf("%s %s, and may lack security fixes; %s", p.version, lag, p.fix())}
	}
	return Check{p.name, Warning, fmt.Sprintf("%s %s; unless your distribution backports its security fixes, %s", p.version, lag, p.fix())}
}
