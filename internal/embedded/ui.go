package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"time"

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
	// maxUIRequestBytes is the most that Temporal accepts in one call.
	maxUIRequestBytes = 4 << 20
	// maxUIReplyBytes is above Temporal's limit for a whole history.
	maxUIReplyBytes = 64 << 20

	// contentPolicy keeps the browser from reaching any other host on the UI's
	// behalf. It applies on top of the UI's own policy for scripts.
	contentPolicy = "default-src 'self' 'unsafe-inline' data: blob:; form-action 'self'; frame-ancestors 'self'"
)

// UI returns a URL that signs a browser in to the read-only Temporal UI and
// lands on path, such as "/namespaces/sluice/workflows/ID". The path must be
// URL-escaped, and the empty one is the list of workflows. The URL is a secret
// that works once, within five minutes. The first call opens the listener.
func (s *Server) UI(path string) (url string, err error) {
	landing, err := landingPath(path)
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return "", errors.New("start the Temporal UI: the server has stopped")
	}
	if s.ui == nil {
		if s.ui, err = s.startUI(); err != nil {
			return "", fmt.Errorf("start the Temporal UI: %w", err)
		}
	}
	return s.ui.guard.invite(landing), nil
}

// uiServer serves the UI's routes behind a guard. The UI's own server is not
// used, because it cannot be made to listen behind one.
type uiServer struct {
	guard    *guard
	http     *http.Server
	listener *listener
	frontend *grpc.ClientConn
}

func (s *Server) startUI() (*uiServer, error) {
	token, err := openToken(s.dir)
	if err != nil {
		return nil, err
	}
	frontend, err := grpc.NewClient("passthrough:///"+s.cluster.address(),
		grpc.WithTransportCredentials(credentials.NewTLS(s.keys.clientConfig())),
		grpc.WithUnaryInterceptor(refuseWrites),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxUIReplyBytes)),
	)
	if err != nil {
		return nil, err
	}
	routes, err := uiRoutes(frontend)
	if err != nil {
		return nil, errors.Join(err, frontend.Close())
	}
	l, err := listen(context.Background())
	if err != nil {
		return nil, errors.Join(err, frontend.Close())
	}
	u := &uiServer{guard: newGuard(l.Addr().String(), token, routes), listener: l, frontend: frontend}
	u.http = &http.Server{
		Handler:                      http.MaxBytesHandler(u.guard, maxUIRequestBytes),
		DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout:            10 * time.Second,
		IdleTimeout:                  time.Minute,
		ErrorLog:                     slog.NewLogLogger(s.logger.Handler(), slog.LevelError),
	}
	go func() {
		if err := u.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.logger.Error("the Temporal UI stopped", "error", err)
		}
	}()
	return u, nil
}

func (u *uiServer) close() error {
	// The HTTP server does not know the listener until its goroutine has run.
	return errors.Join(u.http.Close(), u.listener.Close(), u.frontend.Close())
}

// refuseWrites lets through only the calls that Temporal itself classes as
// reading. The UI's own check goes by HTTP method and the look of the path.
func refuseWrites(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if api.GetMethodMetadata(method).Access != api.AccessReadOnly {
		return status.Error(codes.PermissionDenied, "this UI is read-only: use the sluice command to change a task")
	}
	return invoke(ctx, method, req, reply, conn, opts...)
}

// uiRoutes returns the UI's pages and API, with no check of who asks.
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
