// Package qmp is the little of QEMU's monitor protocol that the driver needs.
// Unlike the client libraries, it gives up when its context ends and bounds what
// it reads, because a guest may have taken QEMU over.
package qmp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Monitor is one connection. It is not safe for concurrent use.
type Monitor struct {
	conn    *net.UnixConn
	replies *json.Decoder
	unwatch func() bool
}

// Arguments has the arguments of every command that is used.
type Arguments struct {
	URI          string       `json:"uri,omitempty"`
	FDName       string       `json:"fdname,omitempty"`
	Capabilities []Capability `json:"capabilities,omitempty"`
}

// Capability is a migration capability.
type Capability struct {
	Name  string `json:"capability"`
	State bool   `json:"state"`
}

// Result has the fields of every result that is used.
type Result struct {
	Status string `json:"status"`
	Error  string `json:"error-desc"`
}

// New takes over conn, which is closed when ctx ends.
func New(ctx context.Context, conn *net.UnixConn) (*Monitor, error) {
	m := &Monitor{conn: conn, replies: json.NewDecoder(io.LimitReader(conn, 16<<20))}
	m.unwatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err := m.Run("qmp_capabilities", Arguments{}); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close ends the connection.
func (m *Monitor) Close() {
	m.unwatch()
	_ = m.conn.Close() // every command has had its answer
}

// Run runs a command.
func (m *Monitor) Run(command string, args Arguments) (Result, error) {
	return m.run(command, args, nil)
}

// Give hands QEMU a descriptor, which "fd:" and the name then refer to.
func (m *Monitor) Give(name string, f *os.File) error {
	_, err := m.run("getfd", Arguments{FDName: name}, unix.UnixRights(int(f.Fd())))
	return err
}

func (m *Monitor) run(command string, args Arguments, rights []byte) (Result, error) {
	request, err := json.Marshal(struct {
		Execute   string    `json:"execute"`
		Arguments Arguments `json:"arguments"`
	}{command, args})
	if err == nil {
		_, _, err = m.conn.WriteMsgUnix(request, rights, nil)
	}
	for err == nil {
		// The greeting and events have neither field.
		var reply struct {
			Return *Result `json:"return"`
			Error  *struct {
				Desc string `json:"desc"`
			} `json:"error"`
		}
		err = m.replies.Decode(&reply)
		switch {
		case err != nil:
		case reply.Error != nil:
			return Result{}, fmt.Errorf("QEMU refused %s: %.300s", command, reply.Error.Desc)
		case reply.Return != nil:
			return *reply.Return, nil
		}
	}
	return Result{}, fmt.Errorf("QEMU did not answer %s: %w", command, err)
}
