package embedded

import (
	"context"
	"errors"
	"io/fs"
	"net/http"

	"github.com/labstack/echo/v4"
	uiapi "github.com/temporalio/ui-server/v2/server/api"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	uiassets "github.com/temporalio/ui-server/v2/ui"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/server/common/api"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
)

const (
	// maxUIReplyBytes is above Temporal's limit for a whole history.
	maxUIReplyBytes = 64 << 20

	// contentPolicy keeps the browser from reaching any other host on the UI's
	// behalf. It applies on top of the UI's own policy for scripts.
	contentPolicy = "default-src 'self' 'unsafe-inline' data: blob:; form-action 'self'; frame-ancestors 'self'"
)

// UI returns the routes of the read-only Temporal UI. They do not check who asks, so
// the caller must. They work until the server is closed.
func (s *Server) UI() (http.Handler, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.New("the server has stopped")
	}
	if s.ui == nil {
		frontend, err := grpc.NewClient("passthrough:///"+s.cluster.address(),
			grpc.WithTransportCredentials(credentials.NewTLS(s.keys.clientConfig())),
			grpc.WithUnaryInterceptor(refuseWrites),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxUIReplyBytes)),
		)
		if err != nil {
			return nil, err
		}
		s.ui = frontend
	}
	return uiRoutes(s.ui)
}

// refuseWrites lets through only the calls that Temporal itself classes as
// reading. The UI's own check goes by HTTP method and the look of the path.
func refuseWrites(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if api.GetMethodMetadata(method).Access != api.AccessReadOnly {
		return status.Error(codes.PermissionDenied, "this UI is read-only: use the sluice command to change a task")
	}
	return invoke(ctx, method, req, reply, conn, opts...)
}

// uiRoutes returns the UI's pages and API. The UI's own server is not used, because
// it cannot be made to listen behind a guard.
func uiRoutes(frontend *grpc.ClientConn) (http.Handler, error) {
	cfg, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{
		DefaultNamespace:    Namespace,
		DisableWriteActions: true,
		DisableNewsFetch:    true,
		NotifyOnNewVersion:  false,
	})
	if err != nil {
		return nil, err
	}
	assets, err := uiassets.Assets()
	if err != nil {
		return nil, err
	}
	if assets, err = fs.Sub(assets, "local"); err != nil {
		return nil, err
	}

	e := echo.New()
	e.Use(addContentPolicy)
	v1 := e.Group("/api/v1")
	v1.GET("/settings", uiapi.GetSettings(cfg))
	v1.GET("/ui-extensions", uiapi.GetUIExtensions(cfg, nil))
	v1.GET(uiapi.WorkflowRawHistoryUrl, uiapi.WorkflowRawHistoryHandler(workflowservice.NewWorkflowServiceClient(frontend)))
	v1.Any("/*", uiapi.TemporalAPIHandler(cfg, nil, frontend), route.DisableWriteMiddleware(cfg))
	route.SetRenderRoute(e, "/")
	if err := route.SetUIRoutes(e, "", assets, cfg); err != nil {
		return nil, err
	}
	return e, nil
}

// addContentPolicy adds the header last, because the UI's handlers replace it.
func addContentPolicy(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Response().Before(func() { c.Response().Header().Add("Content-Security-Policy", contentPolicy) })
		return next(c)
	}
}
