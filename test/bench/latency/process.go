package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// process is a command whose lines of output are timed as they come.
type process struct {
	*exec.Cmd
	began  time.Time
	lines  chan line
	stderr bytes.Buffer
}

type line struct {
	text string
	at   time.Time
}

func start(cmd *exec.Cmd) (*process, error) {
	p := &process{Cmd: cmd, lines: make(chan line, 1000)}
	cmd.Stderr = &p.stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.began = time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.lines)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			p.lines <- line{strings.TrimSpace(lines.Text()), time.Now()}
		}
	}()
	return p, nil
}

// await returns when the next line that is just text came.
func (p *process) await(text string) (time.Time, error) {
	var others []string
	for l := range p.lines {
		if l.text == text {
			return l.at, nil
		}
		others = append(others, l.text)
	}
	return time.Time{}, fmt.Errorf("%s ended without printing %q, after %q", p, text, others)
}

// wait returns once the command has ended. Its error holds what that printed to standard error.
func (p *process) wait() error {
	for range p.lines { // Wait must come after the last read
	}
	if err := p.Wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", p, err, &p.stderr)
	}
	return nil
}
