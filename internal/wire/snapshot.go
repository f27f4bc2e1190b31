package wire

import (
	"context"
	"io"
)

// Snapshot writes a file stream of what differs in the workspace, with contents, while
// the steps run on.
func (l *Link) Snapshot(ctx context.Context, w io.Writer) error {
	return l.call(ctx, Call{Snapshot: &Done{}}, func(stream *Stream) error {
		_, err := io.Copy(w, NewBodyReader(stream))
		return err
	})
}
