package main

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

// The states of a VM.
const (
	notStarted = "Not started"
	running    = "Running"
	paused     = "Paused"
)

type size struct {
	CPUs            int   `json:"vcpu_count"`
	MiB             int64 `json:"mem_size_mib"`
	SMT             bool  `json:"smt"`
	TrackDirtyPages bool  `json:"track_dirty_pages"`
}

type bootSource struct {
	Kernel string `json:"kernel_image_path"`
	Initrd string `json:"initrd_path"`
	Args   string `json:"boot_args"`
}

type drive struct {
	ID       string `json:"drive_id"`
	Path     string `json:"path_on_host"`
	ReadOnly bool   `json:"is_read_only"`
	Root     bool   `json:"is_root_device"`
}

type networkInterface struct {
	ID     string `json:"iface_id"`
	Device string `json:"host_dev_name"`
}

type vsock struct {
	CID  uint32 `json:"guest_cid"`
	Path string `json:"uds_path"`
}

// config is what GET /vm/config gives, and all that a snapshot's state holds.
type config struct {
	Size       size               `json:"machine-config"`
	Boot       bootSource         `json:"boot-source"`
	Drives     []drive            `json:"drives"`
	Interfaces []networkInterface `json:"network-interfaces"`
	Vsock      *vsock             `json:"vsock"`
}

// machine is the VM. The API's handler holds mu around each method here.
type machine struct {
	mu      sync.Mutex
	changed *sync.Cond
	state   string
	config  config
	// configured rules out loading a snapshot. A refused call sets it too.
	configured bool
	// pages is the guest's memory. Those from index clean on are in no snapshot.
	pages []string
	clean int
	// reset says that a snapshot has ended the guest's connections. A resume
	// without that makes the vsock deaf, as it does in the real 1.16.1.
	reset, deaf bool
}

func newMachine() *machine {
	m := &machine{state: notStarted, config: config{Size: size{CPUs: 1, MiB: 128}}}
	m.changed = sync.NewCond(&m.mu)
	return m
}

func canOpen(path string, flag int) error {
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return f.Close()
}

func (d drive) open() error {
	if d.ReadOnly {
		return canOpen(d.Path, os.O_RDONLY)
	}
	return canOpen(d.Path, os.O_RDWR)
}

func (m *machine) setSize(s size) error {
	m.configured = true
	if s.CPUs < 1 || s.CPUs > 32 {
		return errors.New("the number of vCPUs must be from 1 to 32")
	}
	if s.MiB < 1 {
		return errors.New("the memory size is invalid")
	}
	m.config.Size = s
	return nil
}

func (m *machine) setBootSource(b bootSource) error {
	m.configured = true
	err := canOpen(b.Kernel, os.O_RDONLY)
	if err == nil && b.Initrd != "" {
		err = canOpen(b.Initrd, os.O_RDONLY)
	}
	if err == nil {
		m.config.Boot = b
	}
	return err
}

func (m *machine) addDrive(id string, d drive) error {
	if id != d.ID {
		return errors.New("the id in the path does not match the one in the body")
	}
	m.configured = true
	err := d.open()
	if err == nil {
		m.config.Drives = append(m.config.Drives, d)
	}
	return err
}

func (m *machine) addInterface(n networkInterface) error {
	m.configured, m.config.Interfaces = true, append(m.config.Interfaces, n)
	return nil
}

func (m *machine) setVsock(v vsock) error {
	m.configured = true
	listener, err := listen(v.Path)
	if err == nil {
		m.config.Vsock = &v
		go m.accept(listener)
	}
	return err
}

type action struct {
	Type string `json:"action_type"`
}

func (m *machine) act(a action) error {
	switch {
	case a.Type != "InstanceStart":
		return fmt.Errorf("unknown variant `%s`", a.Type)
	case m.config.Boot.Kernel == "":
		return errors.New("cannot start without kernel configuration")
	}
	m.state = running
	return nil
}

type stateChange struct {
	State string `json:"state"`
}

func (m *machine) setState(change stateChange) error {
	switch change.State {
	case "Paused":
		m.state = paused
	case "Resumed":
		m.state, m.deaf, m.reset = running, !m.reset, false
	default:
		return fmt.Errorf("unknown variant `%s`", change.State)
	}
	return nil
}
