package yamlfile

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Schema is a JSON Schema, of draft 7.
type Schema struct {
	Dialect    string             `json:"$schema,omitempty"`
	Title      string             `json:"title,omitempty"`
	Type       []string           `json:"type,omitempty"`
	Enum       []string           `json:"enum,omitempty"`
	Minimum    *int64             `json:"minimum,omitempty"`
	Maximum    *int64             `json:"maximum,omitempty"`
	Properties map[string]*Schema `json:"properties,omitempty"`
	// Names holds the keys that a mapping may have, if they are fixed. If they are
	// not, Values describes what stands under each.
	Names  *Schema   `json:"propertyNames,omitempty"`
	Values *Schema   `json:"additionalProperties,omitempty"`
	Items  *Schema   `json:"items,omitempty"`
	AnyOf  []*Schema `json:"anyOf,omitempty"`
}

// sighting is what a walk expected of one node.
type sighting struct {
	of                  *yaml.Node
	text, list, mapping bool
	keys                []string
	// scalar is set if more is known of it than that it is text.
	scalar *Schema
}

// note records an expectation, if the node is the one that Describe is watching.
func (n Node) note(record func(*sighting)) {
	if s := n.doc.sighting; s != nil && s.of == n.value {
		record(s)
	}
}

// Expect names the keys of a mapping that is read through Entries, for Describe.
func (n Node) Expect(keys ...string) { n.note(func(s *sighting) { s.keys = keys }) }

// Describe returns the schema of the files that walk reads. It learns that from
// walk itself: it offers a scalar, a list and a mapping at each place, and sees
// what is expected of them. So it has the keys and shapes, and not the checks
// that walk makes on what it has read.
func Describe(title string, walk func(root Node)) *Schema {
	schema := describe(func(n *yaml.Node) *yaml.Node { return n }, walk, 0)
	schema.Dialect, schema.Title = "http://json-schema.org/draft-07/schema#", title
	return schema
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// describe is given a place as what builds a whole file around a value there.
func describe(place func(*yaml.Node) *yaml.Node, walk func(Node), depth int) *Schema {
	offer := func(value *yaml.Node) sighting {
		d := &document{sighting: &sighting{of: value}}
		walk(d.node(place(value), ""))
		return *d.sighting
	}
	within := func(kind yaml.Kind, before ...*yaml.Node) func(*yaml.Node) *yaml.Node {
		return func(n *yaml.Node) *yaml.Node { return &yaml.Node{Kind: kind, Content: append(slices.Clip(before), n)} }
	}
	below := func(wrap func(*yaml.Node) *yaml.Node) *Schema {
		return describe(func(n *yaml.Node) *yaml.Node { return place(wrap(n)) }, walk, depth+1)
	}
	if depth > maxDepth {
		return &Schema{}
	}
	var forms []*Schema
	if seen := offer(scalar("x")); seen.scalar != nil {
		forms = append(forms, seen.scalar)
	} else if seen.text {
		forms = append(forms, &Schema{Type: []string{"string", "number", "boolean"}})
	}
	if offer(&yaml.Node{Kind: yaml.SequenceNode}).list {
		forms = append(forms, &Schema{Type: []string{"array", "null"}, Items: below(within(yaml.SequenceNode))})
	}
	if seen := offer(within(yaml.MappingNode, scalar("x"))(scalar("x"))); seen.mapping {
		form := &Schema{Type: []string{"object", "null"}}
		if seen.keys == nil {
			form.Values = below(within(yaml.MappingNode, scalar("x")))
		} else {
			form.Properties = map[string]*Schema{}
			for _, key := range seen.keys {
				form.Properties[key] = below(within(yaml.MappingNode, scalar(key)))
			}
			form.Names = &Schema{Enum: slices.Sorted(maps.Keys(form.Properties))}
		}
		forms = append(forms, form)
	}
	if len(forms) == 1 {
		return forms[0]
	}
	return &Schema{AnyOf: forms}
}
