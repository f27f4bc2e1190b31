// Package arguments refuses those of a tool's call that the tool could read otherwise
// than the rules do.
package arguments

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const maxDepth = 32

// Check takes a call's arguments, and the JSON Schema that its tool has for them.
func Check(text []byte, schema json.RawMessage) error {
	if !utf8.Valid(text) || !json.Valid(text) || !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return errors.New("a tool's arguments must be one JSON object, in UTF-8")
	}
	s := new(shape)
	_ = json.Unmarshal(schema, s) // it reads what it can, and a part may be true or a list
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return checkValue(decoder, s, 0)
}

// shape has the keys that a JSON Schema declares.
type shape struct {
	Properties map[string]*shape `json:"properties"`
	Items      *shape            `json:"items"`
	// spellings has each property by its fold, once that is needed.
	spellings map[string]string
}

// fold gives one spelling to keys that some servers read alike, as those in Go do.
func fold(key string) string { return strings.ToLower(strings.ToUpper(key)) }

func checkValue(decoder *json.Decoder, s *shape, depth int) error {
	token, err := decoder.Token()
	if _, opens := token.(json.Delim); !opens {
		return err
	}
	if depth == maxDepth {
		return fmt.Errorf("the arguments are nested more than %d deep", maxDepth)
	}
	if s == nil {
		s = new(shape)
	}
	seen := map[string]string{}
	for decoder.More() {
		inner := s.Items
		if token == json.Delim('{') {
			key, _ := decoder.Token() // the text is valid
			name, _ := key.(string)
			if err := s.checkKey(name, seen); err != nil {
				return err
			}
			inner = s.Properties[name]
		}
		if err := checkValue(decoder, inner, depth+1); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

func (s *shape) checkKey(key string, seen map[string]string) error {
	folded := fold(key)
	if earlier, twice := seen[folded]; twice {
		return fmt.Errorf("one object has the keys %.40q and %.40q, and servers differ on which counts; keep one", earlier, key)
	}
	seen[folded] = key
	if strings.ContainsRune(key, 0) {
		return fmt.Errorf("servers differ on how to read the key %.40q", key)
	}
	if _, declared := s.Properties[key]; declared {
		return nil
	}
	if s.spellings == nil {
		s.spellings = map[string]string{}
		for name := range s.Properties {
			s.spellings[fold(name)] = name
		}
	}
	if name, alike := s.spellings[folded]; alike {
		return fmt.Errorf("servers differ on how to read the key %.40q; write it as %.40q", key, name)
	}
	return nil
}
