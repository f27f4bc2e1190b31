package cli

import (
	"context"
	"crypto/rand"
	"net/url"
	"os/exec"
	"strconv"
	"strings"

	"github.com/sluice-run/sluice/internal/api"
	"github.com/sluice-run/sluice/internal/control"
	"github.com/sluice-run/sluice/internal/task"
)

// remote reports whether the commands are for a team's server.
func (a *app) remote() bool { return a.env.Get("SLUICE_SERVER") != "" }

// onlyLocal keeps a command from acting on this machine when a team's server was meant.
func (a *app) onlyLocal() error {
	if a.remote() {
		return control.Errorf(control.Invalid, "this command works on a state folder, and SLUICE_SERVER names a team's server; run it on that machine, or unset SLUICE_SERVER")
	}
	return nil
}

func (a *app) connectRemote() (*session, error) {
	client, err := api.NewRemoteClient(a.env.Get("SLUICE_SERVER"), strings.TrimSpace(a.env.Get("SLUICE_TOKEN")))
	return &session{Client: client}, err
}

// order is request for a team's server.
func (a *app) order(ctx context.Context, name string, flags runFlags) (order control.Order, err error) {
	if flags.agent.given() || strings.Contains(name, "/") || control.TaskName(name) != name ||
		flags.dirty || flags.noCache || flags.image != "" || flags.config != "" || flags.onto != (task.Onto{}) {
		return order, control.Errorf(control.Invalid, "a team's server runs only what the default branch has in %s, by name, with --repo, --issue and --input; "+
			"unset SLUICE_SERVER to run anything else here", control.TasksDir)
	}
	order = control.Order{Task: name, Repo: flags.repo, Key: rand.Text()}
	if order.Inputs, err = flags.parseInputs(); err != nil {
		return order, err
	}
	if flags.issue != "" {
		if order.Issue, err = strconv.Atoi(strings.TrimPrefix(flags.issue, "#")); err != nil {
			return order, control.Errorf(control.Invalid, "for a team's server, --issue takes a number")
		}
	}
	if order.Repo == "" || order.Repo == "." {
		origin, err := exec.CommandContext(ctx, "git", "config", "--get", "remote.origin.url").Output()
		if err != nil {
			return order, control.Errorf(control.Invalid, "this folder has no origin; name the repository with --repo OWNER/NAME")
		}
		order.Repo = strings.TrimSpace(string(origin))
	}
	order.Repo = webAddress(order.Repo)
	return order, order.Check()
}

// webAddress returns a remote's URL as its web page has it, and so without a password.
func webAddress(remote string) string {
	if u, err := url.Parse(remote); err == nil && u.Host != "" {
		if u.Scheme != "http" && u.Scheme != "https" {
			u.Scheme, u.Host = "https", u.Hostname()
		}
		return u.Scheme + "://" + u.Host + u.Path
	}
	if login, path, ok := strings.Cut(remote, ":"); ok && !strings.HasPrefix(path, "//") {
		return "https://" + login[strings.LastIndex(login, "@")+1:] + "/" + path
	}
	return remote[strings.LastIndex(remote, "@")+1:]
}
