package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
)

// phase says when a call is allowed.
type phase int

const (
	beforeStart phase = iota
	afterStart
)

func (m *machine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.changed.Broadcast()
	w.Header().Set("Content-Type", "application/json")
	reply := json.NewEncoder(w)
	switch call := r.Method + " " + r.URL.Path; call {
	case "GET /":
		_ = reply.Encode(map[string]string{"app_name": "Firecracker", "id": "vm", "state": m.state, "vmm_version": version})
	case "GET /vm/config":
		_ = reply.Encode(m.config)
	default:
		if err := m.change(call, r.Body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
			_ = reply.Encode(map[string]string{"fault_message": err.Error()})
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}
}

func (m *machine) change(call string, body io.Reader) error {
	switch {
	case call == "PUT /machine-config":
		return handle(m, body, beforeStart, m.setSize, "vcpu_count", "mem_size_mib")
	case call == "PUT /boot-source":
		return handle(m, body, beforeStart, m.setBootSource, "kernel_image_path")
	case call == "PUT /vsock":
		return handle(m, body, beforeStart, m.setVsock, "guest_cid", "uds_path")
	case strings.HasPrefix(call, "PUT /drives/"):
		return handle(m, body, beforeStart, func(d drive) error { return m.addDrive(path.Base(call), d) }, "drive_id", "is_root_device")
	case strings.HasPrefix(call, "PUT /network-interfaces/"):
		return handle(m, body, beforeStart, m.addInterface, "iface_id", "host_dev_name")
	case call == "PUT /actions":
		return handle(m, body, beforeStart, m.act, "action_type")
	case call == "PUT /snapshot/load":
		return handle(m, body, beforeStart, m.load, "snapshot_path", "mem_backend")
	case call == "PUT /snapshot/create":
		return handle(m, body, afterStart, m.save, "snapshot_path", "mem_file_path")
	case call == "PATCH /vm":
		return handle(m, body, afterStart, m.setState, "state")
	default:
		return fmt.Errorf("invalid request method and/or path: %s", call)
	}
}

// handle applies a request that has the required fields, has no others than those
// of T, and comes at the right time.
func handle[T any](m *machine, body io.Reader, when phase, apply func(T) error, required ...string) error {
	text, err := io.ReadAll(io.LimitReader(body, 50<<10))
	var fields map[string]json.RawMessage
	var request T
	strict := json.NewDecoder(bytes.NewReader(text))
	strict.DisallowUnknownFields()
	if err := errors.Join(err, json.Unmarshal(text, &fields), strict.Decode(&request)); err != nil {
		return err
	}
	for _, name := range required {
		if value := string(fields[name]); value == "" || value == "null" {
			return fmt.Errorf("missing field `%s`", name)
		}
	}
	switch started := m.state != notStarted; {
	case started && when == beforeStart:
		return errors.New("not supported after starting the microVM")
	case !started && when == afterStart:
		return errors.New("not supported before starting the microVM")
	}
	return apply(request)
}
