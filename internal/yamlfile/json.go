package yamlfile

import (
	"encoding/json"
)

// JSONObject returns a mapping, with all that is below it, as JSON of up to limit bytes.
func (n Node) JSONObject(limit int) json.RawMessage {
	n.note(func(s *sighting) { s.scalar = &Schema{Type: []string{"object"}} })
	if !n.IsMap() {
		n.Failf(`%s must hold keys with values; write each as "key: value"`, n.Name())
		return nil
	}
	var value map[string]any
	var text []byte
	err := n.value.Decode(&value)
	if err == nil {
		text, err = json.Marshal(value)
	}
	switch {
	case err != nil:
		n.Failf("%s cannot be written as JSON; give each key once, as text, and use only finite numbers", n.Name())
	case len(text) > limit:
		n.Failf("%s is longer than %s; shorten it", n.Name(), formatSize(int64(limit)))
	default:
		return text
	}
	return nil
}
