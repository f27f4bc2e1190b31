package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/sluice-run/sluice/internal/config"
	"github.com/sluice-run/sluice/internal/host/toolchain"
	"github.com/sluice-run/sluice/policy"
)

// setupPackages adds to the operator's file the ecosystems that it does not have.
// Sandboxes work without them, so a file that cannot be changed is only reported.
func (a *app) setupPackages(ctx context.Context, file string, yes bool) error {
	cfg, path, err := a.loadConfig(file)
	if path = cmp.Or(path, config.UsualPath(a.env)); err != nil || path == "" || path == os.DevNull {
		return err
	}
	keys := keyboard(os.Stdin.Fd())
	asking := !yes && term.IsTerminal(int(keys)) && keys.available()
	ask := func(question string) string {
		a.stderr.Printf("%s ", question)
		answer, _ := keys.readLine(ctx) // no answer is no
		return strings.TrimSpace(answer)
	}
	tools, addresses := toolchain.Host{Env: a.env, Config: cfg, Apt: "/etc/apt"}, map[string][]string{}
	for _, ecosystem := range policy.Ecosystems() {
		if _, written := cfg.Packages[ecosystem]; written {
			continue
		}
		found := tools.Find(ctx, ecosystem)
		for {
			for _, note := range found.Notes {
				a.stderr.Printf("packages: %s: %s\n", ecosystem, a.stderr.Paint("", note))
			}
			if len(found.Addresses) > 0 {
				addresses[ecosystem] = found.Addresses
				break
			}
			index := ""
			if asking && ctx.Err() == nil {
				index = ask("The URL of the index for `packages: " + ecosystem + "`, or Enter for none:")
			}
			if index == "" {
				break
			}
			found = tools.Complete(ctx, ecosystem, index)
		}
	}
	if len(addresses) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	a.stderr.Printf("Sluice will add to %s:\n  packages:\n%s", a.stderr.Paint("", path), config.PackageLines(addresses, "    "))
	a.stderr.Printf("A mirror at a private address also needs an entry under `hosts`.\n")
	if asking {
		answer := strings.ToLower(ask("Go ahead? [y/N]"))
		yes = answer == "y" || answer == "yes"
	}
	if !yes {
		a.stderr.Printf("Nothing was added; `sluice setup --yes` adds what it finds.\n")
	} else if err := config.AddPackages(path, addresses); err != nil {
		a.stderr.Printf("Nothing was added: %s\n", a.stderr.Paint("", err.Error()))
	}
	return nil
}
