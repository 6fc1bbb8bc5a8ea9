version: "2"

run:
  timeout: 10m
  allow-serial-runners: true
  build-tags: [realkafka, postgres, planted]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errname
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    depguard:
      rules:
        binding:
          files: ["$all", "!$test", "!**/internal/driver/rdkafka/**", "!**/bench/**"]
          deny:
            - pkg: github.com/confluentinc/confluent-kafka-go
              desc: only internal/driver/rdkafka speaks to the binding
        listener:
          files: ["**/listener/*.go", "**/ackmode/*.go", "**/offsetstore/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/harken/harken/listener$
            - github.com/harken/harken/internal/delivery
            - github.com/harken/harken/internal/failure/headers$
        errorhandler:
          files: ["**/errorhandler/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/cenkalti/backoff/v4
            - github.com/harken/harken/listener$
            - github.com/harken/harken/internal/delivery
            - github.com/harken/harken/internal/failure/headers
        decisions:
          files: ["**/internal/engine/*.go", "**/internal/engine/ledger/*.go", "**/internal/engine/marks/*.go", "!$test"]
          list-mode: strict
          allow: # no I/O, locks or logging
            - cmp
            - context
            - encoding/
            - errors
            - fmt
            - hash/
            - math
            - slices
            - strconv
            - strings
            - time
            - github.com/cenkalti/backoff/v4
            - github.com/harken/harken/ackmode
            - github.com/harken/harken/listener$
            - github.com/harken/harken/internal/driver
            - github.com/harken/harken/internal/delivery
            - github.com/harken/harken/internal/engine/ledger
            - github.com/harken/harken/internal/engine/marks
        member:
          files: ["**/internal/member/*.go"]
          deny:
            - pkg: github.com/harken/harken/internal/driver/rdkafka
              desc: a member knows its driver only through internal/driver
        core:
          files:
            - "**/container/*.go"
            - "**/producer/*.go"
            - "**/properties/*.go"
            - "**/internal/{member,client,delivery,rdkafka,topics,retrytopic,headers,props,telemetry}/*.go"
            - "!$test"
          deny:
            - pkg: github.com/harken/harken/container
              desc: imports point away from container
            - pkg: github.com/twmb
              desc: a service compiles franz-go only if it asks for it, or has no cgo
            - pkg: github.com/jackc
              desc: only pgstore uses pgx
            - pkg: github.com/spf13
              desc: only the command uses cobra
            - pkg: go.opentelemetry.io/otel/sdk
              desc: the SDK is the service's choice

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
