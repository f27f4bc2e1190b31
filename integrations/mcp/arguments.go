package mcp

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
)

const maxDepth = 32

// readArguments returns the one form of a call's arguments that is judged and sent. It
// refuses any that a server could read otherwise than the rules do.
func readArguments(body []byte, tool Tool) (json.RawMessage, error) {
	if !utf8.Valid(body) || !json.Valid(body) || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return nil, errors.New("a tool's arguments must be one JSON object, in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := checkValue(decoder, shapeOf(tool.Input), 0); err != nil {
		return nil, err
	}
	return canonical(body)
}

// shape is what the gate uses of a JSON Schema.
type shape struct {
	Properties map[string]*shape `json:"properties"`
	Items      *shape            `json:"items"`
	Header     string            `json:"x-mcp-header"`
}

func shapeOf(schema json.RawMessage) *shape {
	s := new(shape)
	_ = json.Unmarshal(schema, s) // it reads what it can, and a part may be true or a list
	return s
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
	if earlier, twice := seen[fold(key)]; twice {
		return fmt.Errorf("one object has the keys %.40q and %.40q, and servers differ on which counts; keep one", earlier, key)
	}
	seen[fold(key)] = key
	if strings.ContainsRune(key, 0) {
		return fmt.Errorf("servers differ on how to read the key %.40q", key)
	}
	if _, declared := s.Properties[key]; declared {
		return nil
	}
	for name := range s.Properties {
		if strings.EqualFold(name, key) {
			return fmt.Errorf("servers differ on how to read the key %.40q; write it as %.40q", key, name)
		}
	}
	return nil
}

// mirror adds the headers in which a schema wants arguments repeated.
func (s *shape) mirror(arguments gjson.Result, header http.Header) {
	if s == nil || !arguments.IsObject() {
		return
	}
	for name, value := range arguments.Map() {
		property := s.Properties[name]
		if property != nil && httpguts.ValidHeaderFieldName(property.Header) && value.Type != gjson.Null && value.Type != gjson.JSON {
			header.Set("Mcp-Param-"+property.Header, headerValue(value.String()))
		}
		property.mirror(value, header)
	}
}

func headerValue(text string) string {
	if text == strings.TrimSpace(text) && !strings.HasPrefix(text, "=?") && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
}
