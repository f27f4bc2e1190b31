package mcp

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/sluice-run/sluice/internal/arguments"
)

// readArguments returns the one form of a call's arguments that is judged and sent. It
// refuses any that a server could read otherwise than the rules do.
func readArguments(body []byte, tool Tool) (json.RawMessage, error) {
	if err := arguments.Check(body, tool.Input); err != nil {
		return nil, err
	}
	return canonical(body)
}

// shape is what a JSON Schema says of headers.
type shape struct {
	Properties map[string]*shape `json:"properties"`
	Header     string            `json:"x-mcp-header"`
}

func shapeOf(schema json.RawMessage) *shape {
	s := new(shape)
	_ = json.Unmarshal(schema, s) // it reads what it can, and a part may be true or a list
	return s
}

// mirror adds the headers in which a schema wants arguments repeated.
func (s *shape) mirror(object gjson.Result, header http.Header) {
	if s == nil || !object.IsObject() {
		return
	}
	for name, value := range object.Map() {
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
