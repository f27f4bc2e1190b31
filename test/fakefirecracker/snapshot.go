package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

const pageSize = 4096

type saveRequest struct {
	Type   string `json:"snapshot_type"`
	State  string `json:"snapshot_path"`
	Memory string `json:"mem_file_path"`
}

// save writes a diff over the memory file, and leaves the other pages as they are.
func (m *machine) save(r saveRequest) error {
	switch {
	case r.Type != "" && r.Type != "Full" && r.Type != "Diff":
		return fmt.Errorf("unknown variant `%s`", r.Type)
	case m.state == running:
		return errors.New("a snapshot is unavailable while running")
	case r.Type != "Diff":
		m.clean = 0
	}
	state, err := json.Marshal(m.config)
	if err = errors.Join(err, os.WriteFile(r.State, state, 0o600)); err != nil {
		return err
	}
	memory, err := os.OpenFile(r.Memory, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	err = memory.Truncate(m.config.Size.MiB << 20)
	for ; err == nil && m.clean < len(m.pages); m.clean++ {
		_, err = memory.WriteAt([]byte(m.pages[m.clean]), int64(m.clean)*pageSize)
	}
	m.reset = true
	return errors.Join(err, memory.Close())
}

type loadRequest struct {
	State  string `json:"snapshot_path"`
	Memory struct {
		Type string `json:"backend_type"`
		Path string `json:"backend_path"`
	} `json:"mem_backend"`
	TrackDirtyPages bool `json:"track_dirty_pages"`
}

func (m *machine) load(r loadRequest) error {
	switch {
	case r.Memory.Type != "File":
		return fmt.Errorf("unknown variant `%s`", r.Memory.Type)
	case m.configured:
		return errors.New("loading a snapshot is not allowed after configuring")
	}
	state, err := os.ReadFile(r.State)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(state, &m.config); err != nil {
		return fmt.Errorf("failed to get snapshot state from file: %w", err)
	}
	err = m.readMemory(r.Memory.Path)
	for _, d := range m.config.Drives {
		err = errors.Join(err, d.open())
	}
	if err == nil && m.config.Vsock != nil {
		err = m.setVsock(*m.config.Vsock)
	}
	if err == nil {
		m.config.Size.TrackDirtyPages, m.state, m.reset = r.TrackDirtyPages, paused, true
	}
	return err
}

// readMemory takes the pages up to the first empty one.
func (m *machine) readMemory(path string) error {
	memory, err := os.Open(path)
	if err != nil {
		return err
	}
	defer memory.Close()
	for page := make([]byte, pageSize); ; m.clean++ {
		if _, err := memory.ReadAt(page, int64(m.clean)*pageSize); err != nil || page[0] == 0 {
			return err
		}
		m.pages = append(m.pages, string(bytes.TrimRight(page, "\x00")))
	}
}
