package yamlfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// Node is a value in a file. A method that finds something other than what it
// expects records a fault and returns a zero value.
type Node struct {
	doc   *document
	value *yaml.Node
	// at is where the value was written, which for an alias is not its anchor.
	at   *yaml.Node
	name string
}

func (d *document) node(at *yaml.Node, name string) Node {
	value := at
	if at.Kind == yaml.AliasNode {
		value = at.Alias
	}
	return Node{doc: d, value: value, at: at, name: name}
}

// Name says what the node is in a message: the key that it stands under.
func (n Node) Name() string {
	if n.name == "" {
		return "the file"
	}
	return fmt.Sprintf("%.80q", n.name)
}

// Line returns the node's line.
func (n Node) Line() int { return n.at.Line }

// Failf records a fault at the node. The message reads "cause; fix".
func (n Node) Failf(format string, args ...any) {
	n.doc.fail(n.at.Line, n.at.Column, fmt.Sprintf(format, args...))
}

// IsEmpty reports whether the value was left out, or is null.
func (n Node) IsEmpty() bool { return n.value.Tag == nullTag }

// IsMap reports whether the node is a mapping.
func (n Node) IsMap() bool { return n.value.Kind == yaml.MappingNode }

// IsList reports whether the node is a sequence.
func (n Node) IsList() bool { return n.value.Kind == yaml.SequenceNode }

// List returns the items of a sequence. A lone scalar is a list of one.
func (n Node) List() []Node {
	n.note(func(s *sighting) { s.list = true })
	switch {
	case n.IsEmpty():
		return nil
	case n.IsMap():
		n.Failf(`%s must be a list; start each item with "- "`, n.Name())
		return nil
	case !n.IsList():
		return []Node{n}
	}
	items := make([]Node, len(n.value.Content))
	for i, item := range n.value.Content {
		items[i] = n.doc.node(item, n.name)
	}
	return items
}

// Entry is a key of a mapping with its value.
type Entry struct {
	Name       string
	Key, Value Node
}

// Entries returns a mapping's own entries in order, then those that its merge
// key adds. An empty node has none.
func (n Node) Entries() []Entry {
	n.note(func(s *sighting) { s.mapping = true })
	if n.IsEmpty() {
		return nil
	}
	if !n.IsMap() {
		n.Failf(`%s must hold keys with values; write each as "key: value"`, n.Name())
		return nil
	}
	var entries, merged []Entry
	lines := map[string]int{}
	for pair := range slices.Chunk(n.value.Content, 2) {
		key := n.doc.node(pair[0], n.name)
		name := key.value.Value
		switch line, seen := lines[name]; {
		case key.value.Kind != yaml.ScalarNode:
			key.Failf("a key in %s is not plain text; put it in quotes", n.Name())
			continue
		case seen:
			key.Failf("the key %.80q is already set on line %d; keep one of them", name, line)
			continue
		case key.value.Tag == mergeTag:
			merged = n.doc.node(pair[1], name).merged()
		default:
			entries = append(entries, Entry{Name: name, Key: key, Value: n.doc.node(pair[1], name)})
		}
		lines[name] = key.Line()
	}
	for _, entry := range merged {
		if _, seen := lines[entry.Name]; !seen {
			lines[entry.Name] = entry.Key.Line()
			entries = append(entries, entry)
		}
	}
	return entries
}

func (n Node) merged() []Entry {
	if !n.IsList() {
		return n.Entries()
	}
	var entries []Entry
	for _, source := range n.List() {
		entries = append(entries, source.Entries()...)
	}
	return entries
}

// Fields maps each key that a mapping may have to what reads its value.
type Fields map[string]func(Node)

// Keys is a set of keys.
type Keys map[string]bool

// Fields reads a mapping with fixed keys. A key in unsupported is one of a
// feature that this version lacks, and is reported as that.
//
// It returns the keys that the author wrote or plainly meant to write, so that
// a misspelt key is not also reported as missing.
func (n Node) Fields(fields Fields, unsupported ...string) Keys {
	known := slices.Sorted(maps.Keys(fields))
	n.Expect(known...)
	seen := Keys{}
	for _, entry := range n.Entries() {
		seen[entry.Name] = true
		if read, ok := fields[entry.Name]; ok {
			read(entry.Value)
		} else if slices.Contains(unsupported, entry.Name) {
			entry.Key.Failf("%q is not supported in this version of Sluice; remove it", entry.Name)
		} else {
			seen[entry.Unknown(known...)] = true
		}
	}
	return seen
}

// Unknown reports that the entry's key is none of the known ones. It returns
// the key of which it looks like a misspelling, if there is one.
func (e Entry) Unknown(known ...string) string {
	key, similar := nearest(e.Name, known)
	if similar {
		e.Key.Failf("unknown key %.80q in %s; did you mean %q?", e.Name, e.Key.Name(), key)
		return key
	}
	e.Key.Failf("unknown key %.80q in %s; the nearest is %q, of these: %s", e.Name, e.Key.Name(), key, strings.Join(known, ", "))
	return ""
}
