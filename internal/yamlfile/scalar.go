package yamlfile

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Text returns a scalar as it was written, which may be empty. It has no NUL.
func (n Node) Text() (string, bool) {
	n.note(func(s *sighting) { s.text = true })
	switch {
	case n.IsMap(), n.IsList():
		n.Failf(`%s must be text; if it starts with [ or { or contains ": ", put it in quotes`, n.Name())
		return "", false
	case strings.Contains(n.value.Value, "\x00") || !utf8.ValidString(n.value.Value):
		n.Failf("%s has an escape for a NUL or for no character at all; remove it", n.Name())
		return "", false
	}
	return n.value.Value, true
}

// TextUpTo is Text with a limit in bytes.
func (n Node) TextUpTo(limit int) (string, bool) {
	text, ok := n.Text()
	if len(text) > limit {
		n.Failf("%s is longer than %s; shorten it, or move it to a file of its own", n.Name(), formatSize(int64(limit)))
		return "", false
	}
	return text, ok
}

// Word returns a scalar that may not be blank, without the space around it.
func (n Node) Word() (string, bool) {
	text, ok := n.Text()
	if text = strings.TrimSpace(text); ok && text == "" {
		n.Failf("%s has no value; give it one, or remove it", n.Name())
		return "", false
	}
	return text, ok
}

// Choice returns the option that the node names, in whatever case, or "".
func (n Node) Choice(options ...string) string {
	n.note(func(s *sighting) { s.scalar = &Schema{Enum: options} })
	text, ok := n.Word()
	if lower := strings.ToLower(text); slices.Contains(options, lower) {
		return lower
	}
	if ok {
		last := len(options) - 1
		n.Failf("%s cannot be %.40q; use %s or %s", n.Name(), text, strings.Join(options[:last], ", "), options[last])
	}
	return ""
}

// Bool reads true or false, and also yes, no, on and off.
func (n Node) Bool() bool {
	defer n.note(func(s *sighting) {
		s.scalar = &Schema{AnyOf: []*Schema{{Type: []string{"boolean"}}, {Enum: []string{"true", "false", "yes", "no", "on", "off"}}}}
	})
	switch strings.ToLower(n.value.Value) {
	case "yes", "on":
		return true
	case "no", "off":
		return false
	}
	return n.Choice("true", "false") == "true"
}

// Int reads a decimal integer from least to most.
func (n Node) Int(least, most int64) int64 {
	n.note(func(s *sighting) {
		s.scalar = &Schema{Type: []string{"integer", "string"}, Minimum: &least, Maximum: &most}
	})
	text, ok := n.Word()
	if !ok {
		return 0
	}
	value, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64)
	if err != nil || value < least || value > most {
		n.Failf("%s cannot be %.16q; use a whole number from %d to %d", n.Name(), text, least, most)
		return 0
	}
	return value
}

var sizeText = regexp.MustCompile(`^(\d+(?:\.\d+)?)\pZ*(?:([kmgt])i?b?|b)$`)

// Size reads a number of bytes from least to most. The unit is required, and
// is a power of 1024 however it is spelled: 2G, 2GB, 2Gi and 2GiB are the same.
func (n Node) Size(least, most int64) int64 {
	text, ok := n.Word()
	if !ok {
		return 0
	}
	match := sizeText.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		n.Failf("%s cannot be %.40q; write a size with a unit, such as 512MiB or 1.5GiB", n.Name(), text)
		return 0
	}
	value, _ := strconv.ParseFloat(match[1], 64) // an overflow is +Inf, which is out of range
	if match[2] != "" {
		value = math.Ldexp(value, 10*(1+strings.Index("kmgt", match[2])))
	}
	if value < float64(least) || value > float64(most) {
		n.Failf("%s cannot be %.40q; use a size from %s to %s", n.Name(), text, formatSize(least), formatSize(most))
		return 0
	}
	return int64(value)
}

func formatSize(size int64) string {
	units := []string{"bytes", "KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && size%1024 == 0 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%d %s", size, units[0])
}

const day = 24 * time.Hour

var (
	durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?)\pZ*([a-z]+)\pZ*`)

	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
	}
)

// Duration reads a time such as 90s, 1h30m, 3d or "10 minutes", from least to most.
func (n Node) Duration(least, most time.Duration) time.Duration {
	text, ok := n.Word()
	if !ok {
		return 0
	}
	var total float64
	for rest := strings.ToLower(text); rest != ""; {
		match := durationPart.FindStringSubmatch(rest)
		if match == nil || durationUnits[match[2]] == 0 {
			n.Failf("%s cannot be %.40q; write a time with a unit, such as 90s, 1h30m or 3d", n.Name(), text)
			return 0
		}
		count, _ := strconv.ParseFloat(match[1], 64) // an overflow is +Inf, which is out of range
		total += count * float64(durationUnits[match[2]])
		rest = rest[len(match[0]):]
	}
	if total < float64(least) || total > float64(most) {
		n.Failf("%s cannot be %.40q; use a time from %s to %s", n.Name(), text, formatDuration(least), formatDuration(most))
		return 0
	}
	return time.Duration(math.Round(total))
}

func formatDuration(d time.Duration) string {
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}
