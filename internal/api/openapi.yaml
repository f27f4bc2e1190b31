openapi: 3.0.3
info:
  title: Sluice
  version: "1"
  description: |
    What `sluice serve` offers at `api.address`. A reply may gain fields in a later release.
    Text that came from a task, such as its log, actions and errors, is untrusted: show it only as text.
security:
  - token: []
paths:
  /v1/me:
    get:
      operationId: getMe
      summary: Whose token this is
      responses:
        "200":
          description: The token.
          content:
            application/json:
              schema:
                type: object
                required: [id, person, account, read_only, expires]
                properties:
                  id: {type: string}
                  person: {type: string}
                  account: {type: string, example: "github:ada-l"}
                  read_only: {type: boolean}
                  expires: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks:
    get:
      operationId: listTasks
      summary: List tasks, newest first
      parameters:
        - {name: status, in: query, schema: {type: array, items: {$ref: "#/components/schemas/Status"}}}
        - {name: repo, in: query, description: "`owner/name`, a URL or a path.", schema: {type: string}}
        - {name: task, in: query, description: A task's name., schema: {type: string}}
        - {name: requester, in: query, schema: {type: string}}
        - {name: trigger, in: query, schema: {type: string}}
        - {name: limit, in: query, description: 0 lists all., schema: {type: integer, minimum: 0, default: 0}}
        - {name: before, in: query, description: The last ID of the page before., schema: {$ref: "#/components/schemas/TaskID"}}
      responses:
        "200":
          description: The tasks.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Task"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: startTask
      summary: Start a task from a repository's default branch
      description: The caller needs write permission in the repository, which must be one of `github.repos`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [task, repo]
              properties:
                task: {type: string, description: A name in `.sluice/tasks`., example: fix}
                repo: {type: string, example: acme/web}
                issue: {type: integer, minimum: 0, description: An issue or pull request to work on.}
                inputs: {type: object, additionalProperties: {type: string}}
                key: {type: string, pattern: '^[\w.:-]{0,128}$', description: A person's requests with one key start one task in a repository.}
      responses:
        "200":
          description: The task has started.
          content:
            application/json:
              schema:
                type: object
                required: [state]
                properties:
                  state: {$ref: "#/components/schemas/Task"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{id}:
    parameters: [{$ref: "#/components/parameters/Task"}]
    get:
      operationId: getTask
      summary: Where a task stands
      responses:
        "200":
          description: The task.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Task"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{id}/follow:
    parameters: [{$ref: "#/components/parameters/Task"}]
    get:
      operationId: followTask
      summary: Stream a task's log and its changes of state
      description: |
        Each line is an object with `offset`, and any of `events`, `state`, `end` and `failure`. The stream
        is cut after five minutes. Unless a line had `end` or `failure`, ask again from the last `offset`.
      parameters:
        - {name: offset, in: query, schema: {type: integer, minimum: 0}}
        - {name: nolog, in: query, allowEmptyValue: true, description: Leaves the log out., schema: {type: string}}
        - {name: once, in: query, allowEmptyValue: true, description: Ends at the present., schema: {type: string}}
      responses:
        "200":
          description: JSON lines.
          content:
            application/x-ndjson: {}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{id}/history:
    parameters: [{$ref: "#/components/parameters/Task"}]
    get:
      operationId: getHistory
      summary: A task with the story in its workflow history
      responses:
        "200":
          description: The task.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Task"
                  - type: object
                    required: [history]
                    properties:
                      history:
                        type: array
                        items:
                          type: object
                          required: [time, kind, summary, seconds, outcome]
                          properties:
                            time: {type: string, format: date-time}
                            kind: {type: string}
                            summary: {type: string}
                            seconds: {type: number}
                            outcome: {type: string}
                            error: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{id}/verify:
    parameters: [{$ref: "#/components/parameters/Task"}]
    get:
      operationId: verifyJournal
      summary: Check a task's journal against its workflow history
      responses:
        "200":
          description: The outcome, good or bad.
          content:
            application/json:
              schema:
                type: object
                required: [task, ok]
                properties:
                  task: {type: string}
                  ok: {type: boolean}
                  error: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{id}/suggestion:
    parameters: [{$ref: "#/components/parameters/Task"}]
    get:
      operationId: suggestScope
      summary: The narrowest scope that a finished task needed
      responses:
        "200":
          description: What `sluice suggest --json` prints.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{id}/diff:
    parameters: [{$ref: "#/components/parameters/Task"}]
    get:
      operationId: getDiff
      summary: A task's change as a patch, published or not
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{id}/cancel:
    parameters: [{$ref: "#/components/parameters/Task"}]
    post:
      operationId: cancelTask
      summary: Ask a task to stop
      description: The caller needs write permission in its repository. Asking twice is no error.
      responses:
        "200":
          description: It is being cancelled.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Error"}
  /v1/approvals:
    get:
      operationId: listApprovals
      summary: List what waits for a person, oldest first
      responses:
        "200":
          description: The approvals.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Approval"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/approvals/{id}:
    parameters: [{$ref: "#/components/parameters/Approval"}]
    get:
      operationId: getApproval
      summary: An approval that waits
      responses:
        "200": {$ref: "#/components/responses/Approval"}
        default: {$ref: "#/components/responses/Error"}
  /v1/approvals/{id}/card:
    parameters: [{$ref: "#/components/parameters/Approval"}]
    get:
      operationId: getCard
      summary: The same, with its task, its approvers and the votes so far
      responses:
        "200": {$ref: "#/components/responses/Approval"}
        default: {$ref: "#/components/responses/Error"}
  /v1/approvals/{id}/headers:
    parameters: [{$ref: "#/components/parameters/Approval"}]
    get:
      operationId: getHeaders
      summary: The headers that a held request would send
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Error"}
  /v1/approvals/{id}/body:
    parameters: [{$ref: "#/components/parameters/Approval"}]
    get:
      operationId: getBody
      summary: The held request's body, the task file, the script or the diff
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Error"}
  /v1/approvals/{id}/decision:
    parameters: [{$ref: "#/components/parameters/Approval"}]
    post:
      operationId: decide
      summary: Approve or deny
      description: The caller must be one of its approvers, and may not approve a task of their own.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [approve]
              properties:
                approve: {type: boolean}
                for_task: {type: boolean, description: Also allows the approval's `rule` until the task ends.}
                reason: {type: string, maxLength: 2000}
                digest: {type: string, description: "If given, it must be the approval's."}
      responses:
        "200":
          description: The answer is recorded.
          content:
            application/json:
              schema:
                type: object
                required: [id, task, action, approved, by, at]
                properties:
                  id: {type: string}
                  task: {type: string}
                  action: {type: string}
                  approved: {type: boolean}
                  pending: {type: boolean, description: "It counts as a vote, and the approval waits for more."}
                  by: {type: string}
                  at: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: From `sluice tokens create`.}
  parameters:
    Task: {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/TaskID"}}
    Approval: {name: id, in: path, required: true, schema: {type: string, example: k3vq7xw2ma-1}}
  responses:
    Bytes:
      description: The content.
      content:
        application/octet-stream: {}
    Approval:
      description: The approval.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Approval"}
    Error:
      description: 400 invalid, 401 or 403 forbidden, 404 not_found, 409 conflict, 500 failed, 503 unavailable.
      content:
        application/json:
          schema:
            type: object
            required: [error, kind]
            properties:
              error: {type: string, description: The cause and the fix.}
              kind: {type: string, enum: [invalid, forbidden, not_found, conflict, failed, unavailable]}
  schemas:
    TaskID: {type: string, pattern: "^[a-z2-7]{10}$", example: k3vq7xw2ma}
    Status: {type: string, enum: [queued, running, waiting, succeeded, failed, denied, cancelled]}
    Task:
      type: object
      required: [id, name, repo, requester, status, parked, isolation, error, created]
      properties:
        id: {$ref: "#/components/schemas/TaskID"}
        name: {type: string}
        repo: {type: string}
        requester: {type: string}
        trigger: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        parked: {type: boolean}
        step: {type: string}
        isolation: {type: string}
        error: {type: string}
        warnings: {type: array, items: {type: string}}
        created: {type: string, format: date-time}
        ended: {type: string, format: date-time}
        approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
        outputs: {type: object, additionalProperties: {type: string}}
        branch: {type: string}
        commit: {type: string}
        pull_request: {type: string}
    Approval:
      type: object
      required: [id, task, kind, action, reason, digest, asked, expires]
      properties:
        id: {type: string}
        task: {$ref: "#/components/schemas/TaskID"}
        kind: {type: string}
        action: {type: string, example: "POST https://billing.example.com/v1/refunds"}
        reason: {type: string}
        credential: {type: string}
        rule: {type: string}
        digest: {type: string}
        notes: {type: array, items: {type: string}}
        asked: {type: string, format: date-time}
        expires: {type: string, format: date-time}
