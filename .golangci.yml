version: "2"

run:
  build-tags: [integration, full]
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unparam
  settings:
    errcheck:
      # A file that was written has its Close or Sync checked by hand: the
      # linter cannot tell it from one that was read.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (io.ReadWriteCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
    misspell:
      locale: UK
      # Comments only: strings hold names that protocols spell their own way.
      mode: restricted
      ignore-rules: [authorization, authorizer, unauthorized, canceled, color]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point down the table in docs/architecture.md. Each rule names
    # the packages of this module that one row may import. Tests are exempt,
    # except from the first rule.
    depguard:
      rules:
        embedded:
          files: [$all, "!**/cmd/sluice/*.go", "!**/internal/embedded/**", "!**/test/temporal/**"]
          deny:
            - pkg: github.com/sluice-run/sluice/internal/embedded
              desc: only cmd/sluice links the Temporal server, which takes minutes to build
            - pkg: go.temporal.io/server
              desc: only internal/embedded imports the Temporal server
            - pkg: github.com/temporalio/ui-server
              desc: only internal/embedded imports the Temporal UI
        guest:
          list-mode: lax
          files: ["${config-path}/cmd/sluice-guest/**", "${config-path}/internal/guest/**", "!$test"]
          allow:
            - github.com/sluice-run/sluice/internal/guest
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/internal/wire
          deny: &upwards
            - pkg: github.com/sluice-run/sluice/
              desc: imports point down the table in docs/architecture.md
        jail:
          list-mode: lax
          files: ["${config-path}/cmd/sluice-jail/**", "${config-path}/internal/jail/**", "!$test"]
          allow:
            - github.com/sluice-run/sluice/internal/jail
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/internal/wasi
          deny: *upwards
        faces:
          list-mode: lax
          files:
            - ${config-path}/internal/cli/**
            - ${config-path}/internal/api/**
            - ${config-path}/internal/web/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/internal/cli
            - github.com/sluice-run/sluice/internal/api
            - github.com/sluice-run/sluice/internal/web
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/evidence
            - github.com/sluice-run/sluice/internal/external
            - github.com/sluice-run/sluice/integrations/git
            - github.com/sluice-run/sluice/internal/control
            - github.com/sluice-run/sluice/internal/host
            - github.com/sluice-run/sluice/internal/config
            - github.com/sluice-run/sluice/internal/taskfile
            - github.com/sluice-run/sluice/internal/approval
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        worker:
          list-mode: lax
          files:
            - ${config-path}/worker/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/worker
            - github.com/sluice-run/sluice/internal/api
            - github.com/sluice-run/sluice/internal/trigger
            - github.com/sluice-run/sluice/internal/control
            - github.com/sluice-run/sluice/workflows
            - github.com/sluice-run/sluice/activities
            - github.com/sluice-run/sluice/internal/runner
            - github.com/sluice-run/sluice/internal/host
            - github.com/sluice-run/sluice/internal/tracker
            - github.com/sluice-run/sluice/internal/publish
            - github.com/sluice-run/sluice/integrations
            - github.com/sluice-run/sluice/sandbox
            - github.com/sluice-run/sluice/internal/gate
            - github.com/sluice-run/sluice/internal/taskfile
            - github.com/sluice-run/sluice/internal/config
            - github.com/sluice-run/sluice/internal/approval
            - github.com/sluice-run/sluice/internal/outside
            - github.com/sluice-run/sluice/internal/evidence
            - github.com/sluice-run/sluice/internal/external
            - github.com/sluice-run/sluice/internal/lease
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/changeset
            - github.com/sluice-run/sluice/internal/changecheck
            - github.com/sluice-run/sluice/internal/archive
            - github.com/sluice-run/sluice/internal/budget
            - github.com/sluice-run/sluice/internal/rules
            - github.com/sluice-run/sluice/internal/vault
            - github.com/sluice-run/sluice/internal/yamlfile
            - github.com/sluice-run/sluice/internal/packages
            - github.com/sluice-run/sluice/internal/githubrules
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/watch
            - github.com/sluice-run/sluice/internal/arguments
            - github.com/sluice-run/sluice/internal/wasi
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        triggers:
          list-mode: lax
          files:
            - ${config-path}/internal/trigger/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/internal/trigger
            - github.com/sluice-run/sluice/internal/control
            - github.com/sluice-run/sluice/internal/tracker
            - github.com/sluice-run/sluice/internal/publish
            - github.com/sluice-run/sluice/integrations
            - github.com/sluice-run/sluice/internal/gate
            - github.com/sluice-run/sluice/internal/taskfile
            - github.com/sluice-run/sluice/internal/config
            - github.com/sluice-run/sluice/internal/approval
            - github.com/sluice-run/sluice/internal/outside
            - github.com/sluice-run/sluice/internal/evidence
            - github.com/sluice-run/sluice/internal/external
            - github.com/sluice-run/sluice/internal/lease
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/changeset
            - github.com/sluice-run/sluice/internal/changecheck
            - github.com/sluice-run/sluice/internal/archive
            - github.com/sluice-run/sluice/internal/budget
            - github.com/sluice-run/sluice/internal/rules
            - github.com/sluice-run/sluice/internal/vault
            - github.com/sluice-run/sluice/internal/yamlfile
            - github.com/sluice-run/sluice/internal/packages
            - github.com/sluice-run/sluice/internal/githubrules
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/watch
            - github.com/sluice-run/sluice/internal/arguments
            - github.com/sluice-run/sluice/internal/wasi
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        control:
          list-mode: lax
          files:
            - ${config-path}/internal/control/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/internal/control
            - github.com/sluice-run/sluice/workflows
            - github.com/sluice-run/sluice/internal/tracker
            - github.com/sluice-run/sluice/internal/publish
            - github.com/sluice-run/sluice/integrations
            - github.com/sluice-run/sluice/internal/gate
            - github.com/sluice-run/sluice/internal/taskfile
            - github.com/sluice-run/sluice/internal/config
            - github.com/sluice-run/sluice/internal/approval
            - github.com/sluice-run/sluice/internal/outside
            - github.com/sluice-run/sluice/internal/evidence
            - github.com/sluice-run/sluice/internal/external
            - github.com/sluice-run/sluice/internal/lease
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/changeset
            - github.com/sluice-run/sluice/internal/changecheck
            - github.com/sluice-run/sluice/internal/archive
            - github.com/sluice-run/sluice/internal/budget
            - github.com/sluice-run/sluice/internal/rules
            - github.com/sluice-run/sluice/internal/vault
            - github.com/sluice-run/sluice/internal/yamlfile
            - github.com/sluice-run/sluice/internal/packages
            - github.com/sluice-run/sluice/internal/githubrules
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/watch
            - github.com/sluice-run/sluice/internal/arguments
            - github.com/sluice-run/sluice/internal/wasi
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        workflows:
          list-mode: lax
          files:
            - ${config-path}/workflows/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/workflows
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        activities:
          list-mode: lax
          files:
            - ${config-path}/activities/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/activities
            - github.com/sluice-run/sluice/internal/runner
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        runner:
          list-mode: lax
          files:
            - ${config-path}/internal/runner/**
            - ${config-path}/internal/host/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/internal/runner
            - github.com/sluice-run/sluice/internal/host
            - github.com/sluice-run/sluice/internal/tracker
            - github.com/sluice-run/sluice/internal/publish
            - github.com/sluice-run/sluice/integrations
            - github.com/sluice-run/sluice/sandbox
            - github.com/sluice-run/sluice/internal/gate
            - github.com/sluice-run/sluice/internal/taskfile
            - github.com/sluice-run/sluice/internal/config
            - github.com/sluice-run/sluice/internal/approval
            - github.com/sluice-run/sluice/internal/outside
            - github.com/sluice-run/sluice/internal/evidence
            - github.com/sluice-run/sluice/internal/external
            - github.com/sluice-run/sluice/internal/lease
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/changeset
            - github.com/sluice-run/sluice/internal/changecheck
            - github.com/sluice-run/sluice/internal/archive
            - github.com/sluice-run/sluice/internal/budget
            - github.com/sluice-run/sluice/internal/rules
            - github.com/sluice-run/sluice/internal/vault
            - github.com/sluice-run/sluice/internal/yamlfile
            - github.com/sluice-run/sluice/internal/packages
            - github.com/sluice-run/sluice/internal/githubrules
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/watch
            - github.com/sluice-run/sluice/internal/arguments
            - github.com/sluice-run/sluice/internal/wasi
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        forge:
          list-mode: lax
          files:
            - ${config-path}/internal/tracker/**
            - ${config-path}/internal/publish/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/internal/tracker
            - github.com/sluice-run/sluice/internal/publish
            - github.com/sluice-run/sluice/integrations
            - github.com/sluice-run/sluice/internal/gate
            - github.com/sluice-run/sluice/internal/taskfile
            - github.com/sluice-run/sluice/internal/config
            - github.com/sluice-run/sluice/internal/approval
            - github.com/sluice-run/sluice/internal/outside
            - github.com/sluice-run/sluice/internal/evidence
            - github.com/sluice-run/sluice/internal/external
            - github.com/sluice-run/sluice/internal/lease
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/changeset
            - github.com/sluice-run/sluice/internal/changecheck
            - github.com/sluice-run/sluice/internal/archive
            - github.com/sluice-run/sluice/internal/budget
            - github.com/sluice-run/sluice/internal/rules
            - github.com/sluice-run/sluice/internal/vault
            - github.com/sluice-run/sluice/internal/yamlfile
            - github.com/sluice-run/sluice/internal/packages
            - github.com/sluice-run/sluice/internal/githubrules
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/watch
            - github.com/sluice-run/sluice/internal/arguments
            - github.com/sluice-run/sluice/internal/wasi
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        integrations:
          list-mode: lax
          files:
            - ${config-path}/integrations/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/integrations/aws/internal
            - github.com/sluice-run/sluice/integrations/models/internal
            - github.com/sluice-run/sluice/internal/gate
            - github.com/sluice-run/sluice/internal/taskfile
            - github.com/sluice-run/sluice/internal/config
            - github.com/sluice-run/sluice/internal/approval
            - github.com/sluice-run/sluice/internal/outside
            - github.com/sluice-run/sluice/internal/evidence
            - github.com/sluice-run/sluice/internal/external
            - github.com/sluice-run/sluice/internal/lease
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/changeset
            - github.com/sluice-run/sluice/internal/changecheck
            - github.com/sluice-run/sluice/internal/archive
            - github.com/sluice-run/sluice/internal/budget
            - github.com/sluice-run/sluice/internal/rules
            - github.com/sluice-run/sluice/internal/vault
            - github.com/sluice-run/sluice/internal/yamlfile
            - github.com/sluice-run/sluice/internal/packages
            - github.com/sluice-run/sluice/internal/githubrules
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/watch
            - github.com/sluice-run/sluice/internal/arguments
            - github.com/sluice-run/sluice/internal/wasi
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        sandbox:
          list-mode: lax
          files:
            - ${config-path}/sandbox/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/sandbox
            - github.com/sluice-run/sluice/internal/jail
            - github.com/sluice-run/sluice/internal/lease
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/changeset
            - github.com/sluice-run/sluice/internal/changecheck
            - github.com/sluice-run/sluice/internal/archive
            - github.com/sluice-run/sluice/internal/budget
            - github.com/sluice-run/sluice/internal/rules
            - github.com/sluice-run/sluice/internal/vault
            - github.com/sluice-run/sluice/internal/yamlfile
            - github.com/sluice-run/sluice/internal/packages
            - github.com/sluice-run/sluice/internal/githubrules
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/watch
            - github.com/sluice-run/sluice/internal/arguments
            - github.com/sluice-run/sluice/internal/wasi
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        gate-and-formats:
          list-mode: lax
          files:
            - ${config-path}/internal/gate/**
            - ${config-path}/internal/taskfile/**
            - ${config-path}/internal/config/**
            - ${config-path}/internal/approval/**
            - ${config-path}/internal/outside/**
            - ${config-path}/internal/evidence/**
            - ${config-path}/internal/external/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/internal/gate
            - github.com/sluice-run/sluice/internal/taskfile
            - github.com/sluice-run/sluice/internal/config
            - github.com/sluice-run/sluice/internal/approval
            - github.com/sluice-run/sluice/internal/outside
            - github.com/sluice-run/sluice/internal/evidence
            - github.com/sluice-run/sluice/internal/external
            - github.com/sluice-run/sluice/internal/lease
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/changeset
            - github.com/sluice-run/sluice/internal/changecheck
            - github.com/sluice-run/sluice/internal/archive
            - github.com/sluice-run/sluice/internal/budget
            - github.com/sluice-run/sluice/internal/rules
            - github.com/sluice-run/sluice/internal/vault
            - github.com/sluice-run/sluice/internal/yamlfile
            - github.com/sluice-run/sluice/internal/packages
            - github.com/sluice-run/sluice/internal/githubrules
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/watch
            - github.com/sluice-run/sluice/internal/arguments
            - github.com/sluice-run/sluice/internal/wasi
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        records:
          list-mode: lax
          files:
            - ${config-path}/internal/lease/**
            - ${config-path}/internal/journal/**
            - ${config-path}/internal/changeset/**
            - ${config-path}/internal/changecheck/**
            - ${config-path}/internal/archive/**
            - ${config-path}/internal/budget/**
            - ${config-path}/internal/rules/**
            - ${config-path}/internal/vault/**
            - ${config-path}/internal/yamlfile/**
            - ${config-path}/internal/packages/**
            - ${config-path}/internal/githubrules/**
            - ${config-path}/internal/access/**
            - ${config-path}/internal/backup/**
            - ${config-path}/internal/watch/**
            - ${config-path}/internal/arguments/**
            - ${config-path}/internal/wasi/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/internal/lease
            - github.com/sluice-run/sluice/internal/journal
            - github.com/sluice-run/sluice/internal/changeset
            - github.com/sluice-run/sluice/internal/changecheck
            - github.com/sluice-run/sluice/internal/archive
            - github.com/sluice-run/sluice/internal/budget
            - github.com/sluice-run/sluice/internal/rules
            - github.com/sluice-run/sluice/internal/vault
            - github.com/sluice-run/sluice/internal/yamlfile
            - github.com/sluice-run/sluice/internal/packages
            - github.com/sluice-run/sluice/internal/githubrules
            - github.com/sluice-run/sluice/internal/access
            - github.com/sluice-run/sluice/internal/backup
            - github.com/sluice-run/sluice/internal/watch
            - github.com/sluice-run/sluice/internal/arguments
            - github.com/sluice-run/sluice/internal/wasi
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        data:
          list-mode: lax
          files:
            - ${config-path}/internal/task/**
            - ${config-path}/internal/inert/**
            - ${config-path}/internal/markdown/**
            - ${config-path}/internal/store/**
            - ${config-path}/internal/wire/**
            - ${config-path}/internal/overlay/**
            - ${config-path}/internal/embedded/**
            - ${config-path}/internal/bucket/**
            - ${config-path}/internal/flock/**
            - ${config-path}/internal/cluster/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/internal/task$
            - github.com/sluice-run/sluice/internal/inert
            - github.com/sluice-run/sluice/internal/markdown
            - github.com/sluice-run/sluice/internal/store
            - github.com/sluice-run/sluice/internal/bucket
            - github.com/sluice-run/sluice/internal/flock
            - github.com/sluice-run/sluice/internal/cluster
            - github.com/sluice-run/sluice/internal/wire
            - github.com/sluice-run/sluice/internal/overlay
            - github.com/sluice-run/sluice/policy
          deny: *upwards
        policy:
          list-mode: lax
          files:
            - ${config-path}/policy/**
            - "!$test"
          allow:
            - github.com/sluice-run/sluice/policy
          deny: *upwards
  exclusions:
    rules:
      # A deferred Close ends a read, or follows a Close that was checked.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
