// Package api serves control as HTTP and JSON, and is its client.
//
// The operator calls it on a unix socket in the state folder, with that folder's
// token. Other people call a part of it over TCP, with tokens of their own: see Team,
// and openapi.yaml. An error is a control.Error.
package api

import "github.com/sluice-run/sluice/internal/control"

const socketName = "control.sock"

// Info describes a running server.
type Info struct {
	PID int `json:"pid"`
	// Build tells one build of the program from another.
	Build string `json:"build"`
	// Background says that a command started the server, which stops when idle.
	Background bool   `json:"background"`
	Home       string `json:"home"`
}

// frame is one line of a followed task's stream.
type frame struct {
	control.Update
	Failure *control.Error `json:"failure,omitempty"`
}

type uiReply struct {
	URL string `json:"url"`
}
