package runner

import (
	"bufio"
	"context"
	"io"

	"github.com/sluice-run/sluice/integrations/git"
)

// exportAhead begins to pack the repository while its sandbox starts. send writes it,
// and stop returns once git has ended.
func (c *setting) exportAhead(ctx context.Context, mirror *git.Mirror) (send func(io.Writer) error, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	base, origin := c.base(), c.origin()
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		buffered := bufio.NewWriterSize(w, 256<<10)
		err := mirror.Export(ctx, git.Base{Commit: base.Commit, Branch: base.Branch, Dirty: base.Dirty}, origin, buffered)
		if err == nil {
			err = buffered.Flush()
		}
		w.CloseWithError(gitError(err))
	}()
	send = func(to io.Writer) error {
		_, err := io.Copy(to, r)
		return err
	}
	return send, func() {
		cancel()
		_ = r.Close() // never fails
		<-done
	}
}
