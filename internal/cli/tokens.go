package cli

import (
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-run/sluice/internal/access"
	"github.com/sluice-run/sluice/internal/control"
)

const maxTokenDays = 366

func (a *app) tokensCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tokens",
		Short: "List, create and revoke people's tokens for this server",
		Long: `List the tokens with which people call this server at api.address. A token's owner
can read every task, and can start, cancel and decide as far as their accounts may.`,
		Example: `  sluice tokens
  sluice tokens create ada
  sluice tokens revoke k3vq7xw2ma`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := a.openShared()
			if err != nil {
				return err
			}
			tokens, err := access.List(cmd.Context(), home.Objects())
			if err != nil {
				return err
			}
			return emit(a, tokens, func() { a.printTokens(tokens) })
		},
	}
	cmd.AddCommand(a.createTokenCommand(), a.revokeTokenCommand())
	return cmd
}

func (a *app) printTokens(tokens []access.Token) {
	if len(tokens) == 0 {
		a.stderr.Printf("There are no tokens. `sluice tokens create PERSON` makes one.\n")
		return
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tPERSON\tMAY\tEXPIRES")
	for _, token := range tokens {
		may := "act"
		if token.ReadOnly {
			may = "read"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", token.ID, token.Person, may, token.Expires.Format(time.DateOnly))
	}
	_ = table.Flush() // Main reports a failure to write
}

func (a *app) createTokenCommand() *cobra.Command {
	var (
		file     string
		days     int
		readOnly bool
	)
	cmd := &cobra.Command{
		Use:     "create PERSON",
		Short:   "Make a token for someone under `people`, and print it once",
		Example: `  sluice tokens create ada --days 30 --read-only`,
		Args:    takes("PERSON"),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, _, err := a.loadConfig(file)
			switch {
			case err != nil:
				return control.Errorf(control.Invalid, "%v", err)
			case cfg.People[args[0]] == nil:
				return control.Errorf(control.Invalid, "%.40q is not under `people` in sluice.yml; add them there, as in `NAME: {github: LOGIN}`", args[0])
			case days < 1 || days > maxTokenDays:
				return control.Errorf(control.Invalid, "--days must be from 1 to %d", maxTokenDays)
			}
			home, err := a.openShared()
			if err != nil {
				return err
			}
			var made struct {
				access.Token
				Secret string `json:"token"`
			}
			if made.Token, made.Secret, err = access.Issue(cmd.Context(), home.Objects(), args[0], readOnly, time.Duration(days)*24*time.Hour); err != nil {
				return err
			}
			return emit(a, made, func() {
				a.stderr.Printf("Token %s is %s's until %s. It goes in SLUICE_TOKEN, and is not shown again.\n", made.ID, made.Person, made.Expires.Format(time.DateOnly))
				a.stdout.Printf("%s\n", made.Secret)
			})
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "the operator's `FILE`")
	cmd.Flags().IntVar(&days, "days", 90, "let it expire after `N` days")
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "let it start, cancel and decide nothing")
	return cmd
}

func (a *app) revokeTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a token",
		Example: `  sluice tokens revoke k3vq7xw2ma`,
		Args:    takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := a.openShared()
			if err != nil {
				return err
			}
			token, err := access.Revoke(cmd.Context(), home.Objects(), args[0])
			if errors.Is(err, access.ErrUnknown) {
				return control.Errorf(control.NotFound, "no token has that ID; `sluice tokens` lists them")
			} else if err != nil {
				return err
			}
			return emit(a, token, func() { a.stdout.Printf("Token %s of %s is revoked.\n", token.ID, token.Person) })
		},
	}
}
