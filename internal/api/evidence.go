package api

import (
	"context"
	"net/http"
)

func (s *Server) evidenceRoutes(mux *http.ServeMux) {
	mux.Handle("POST /v1/evidence", reply(func(r *http.Request) (struct{}, error) {
		ctx, cancel := s.untilClose(r)
		defer cancel()
		return struct{}{}, s.opts.Control.WitnessAll(ctx)
	}))
}

// WitnessAll gives every finished task its bundle.
func (c *Client) WitnessAll(ctx context.Context) error {
	_, err := post[struct{}](ctx, c, "/evidence", struct{}{})
	return err
}
