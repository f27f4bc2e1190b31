package command

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// farewell is how long a server has to end once its input has.
const farewell = 2 * time.Second

// peer is a program that answers JSON-RPC on its standard input and output.
type peer struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	lastID atomic.Int64
	// waiting has a chan answer for each request's ID.
	waiting sync.Map
	// ended is closed when its output has ended.
	ended chan struct{}

	writing sync.Mutex
}

type answer struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Result json.RawMessage `json:"result"`
	Error  *rejection      `json:"error"`
}

// rejection is a peer's own error.
type rejection struct {
	Message string `json:"message"`
}

func (r *rejection) Error() string { return r.Message }

func startPeer(ctx context.Context, script string, errs io.Writer) (*peer, error) {
	p := &peer{cmd: exec.CommandContext(ctx, "/bin/sh", "-ec", script), ended: make(chan struct{})}
	p.cmd.Stderr, p.cmd.SysProcAttr = errs, &syscall.SysProcAttr{Setpgid: true}
	output, err := p.cmd.StdoutPipe()
	if err == nil {
		p.input, err = p.cmd.StdinPipe()
	}
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	go p.read(output)
	return p, nil
}

func (p *peer) read(output io.Reader) {
	defer close(p.ended)
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		var a answer
		switch {
		case json.Unmarshal(lines.Bytes(), &a) != nil || a.ID == nil:
		case a.Method == "ping":
			go p.send(object{"id": a.ID, "result": object{}})
		case a.Method != "":
			go p.send(object{"id": a.ID, "error": object{"code": codeNoMethod, "message": "a server can ask nothing of a task"}})
		default:
			if waiter, found := p.waiting.LoadAndDelete(string(a.ID)); found {
				waiter.(chan answer) <- a
			}
		}
	}
}

func (p *peer) send(message object) {
	p.writing.Lock()
	defer p.writing.Unlock()
	message["jsonrpc"] = "2.0"
	_ = json.NewEncoder(p.input).Encode(message) // a peer that has gone ends its output too
}

// ask decodes the result of a request into result.
func (p *peer) ask(ctx context.Context, method string, params object, result any) error {
	id, waiter := p.lastID.Add(1), make(chan answer, 1)
	p.waiting.Store(strconv.FormatInt(id, 10), waiter)
	defer p.waiting.Delete(strconv.FormatInt(id, 10))
	go p.send(object{"id": id, "method": method, "params": params})
	select {
	case <-ctx.Done():
		go p.send(object{"method": "notifications/cancelled", "params": object{"requestId": id}})
		return context.Cause(ctx)
	case <-p.ended:
		if len(waiter) == 0 {
			return errors.New("it has ended, or has sent a message of over 16 MiB")
		}
		return (<-waiter).decode(result)
	case a := <-waiter:
		return a.decode(result)
	}
}

func (a answer) decode(result any) error {
	if a.Error != nil {
		return a.Error
	}
	return json.Unmarshal(a.Result, result)
}

// stop ends the peer and whatever it has started.
func (p *peer) stop() {
	_ = p.input.Close() // it is killed in any case
	select {
	case <-p.ended:
	case <-time.After(farewell):
	}
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may have ended
	_ = p.cmd.Wait()                                      // how it ended changes nothing
}
