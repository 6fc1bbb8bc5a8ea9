version: "2"

run:
  timeout: 10m
  allow-serial-runners: true
  build-tags: [realkafka, postgres, planted, browser, upgrade]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errname
    - errorlint
    - forbidigo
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
    forbidigo:
      forbid:
        - pattern: \.SleepControl$
          msg: kfake has a data race when one connection sleeps twice; use drivertest.HoldRequest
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
            - github.com/harken/harken/internal/jsonerror
        errorhandler:
          files: ["**/errorhandler/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/cenkalti/backoff/v4
            - github.com/harken/harken/listener$
            - github.com/harken/harken/internal/delivery
            - github.com/harken/harken/internal/failure/headers
        franz:
          files: ["**/internal/driver/**", "!$test", "!**/internal/driver/franz/**", "!**/internal/driver/drivertest/**"]
          deny:
            - pkg: github.com/twmb
              desc: only internal/driver/franz speaks to franz-go
        decisions:
          files: ["**/internal/engine/**", "**/internal/share/engine/**", "!**/internal/engine/{sim,flowsim}/**", "!$test"]
          list-mode: strict
          allow: # no I/O, locks or logging
            - bytes
            - cmp
            - context
            - encoding/
            - errors
            - fmt
            - hash/
            - iter
            - maps
            - math
            - slices
            - sort
            - strconv
            - strings
            - sync/atomic # for a run and a skip; see schedule/run.go and wanted/skip.go
            - time
            - github.com/cenkalti/backoff/v4
            - github.com/harken/harken/ackmode
            - github.com/harken/harken/listener$
            - github.com/harken/harken/internal/driver$
            - github.com/harken/harken/internal/delivery
            - github.com/harken/harken/internal/failure$
            - github.com/harken/harken/internal/pace
            - github.com/harken/harken/internal/engine/
        parts:
          files: ["**/internal/engine/{schedule,commit,fetch}/*.go", "!$test"]
          deny:
            - pkg: github.com/harken/harken/internal/engine/schedule
              desc: the engine's parts know nothing of each other
            - pkg: github.com/harken/harken/internal/engine/commit
              desc: the engine's parts know nothing of each other
            - pkg: github.com/harken/harken/internal/engine/fetch
              desc: the engine's parts know nothing of each other
        calls:
          files: ["**/internal/call/**", "**/internal/failure/**", "**/internal/driver/**", "!$test"]
          deny:
            - pkg: github.com/harken/harken/internal/engine
              desc: calls, failures and drivers serve any kind of member
            - pkg: github.com/harken/harken/internal/member
              desc: calls, failures and drivers serve any kind of member
        seam:
          files:
            - "$all"
            - "!$test"
            - "!**/internal/driver/**"
            - "!**/internal/testing/**"
            - "!**/container/franz/**"
            - "!**/cmd/harken/internal/cluster/share.go" # only franz-go can ask about share groups
            - "!**/bench/**"
          deny:
            - pkg: github.com/harken/harken/internal/driver/rdkafka
              desc: a driver is known only through internal/driver, and chosen in internal/driver/builtin
            - pkg: github.com/harken/harken/internal/driver/franz
              desc: a driver is known only through internal/driver, and chosen in internal/driver/builtin
        core:
          files:
            - "**/{container,producer,properties}/*.go"
            - "**/internal/{await,call,control,delivery,logging,member,notelog,pace,share,spelling,telemetry}/*.go"
            - "**/internal/failure/**"
            - "**/internal/driver/*.go"
            - "**/internal/driver/{builtin,credentials,props,rdkafka,sending,shared}/*.go"
            - "!**/integration/**"
            - "!$test"
          deny:
            - pkg: github.com/harken/harken/container
              desc: imports point away from container
            - pkg: github.com/harken/harken/internal/testing
              desc: only tests use the rigs
            - pkg: github.com/twmb
              desc: a service compiles franz-go only if it asks for it, or has no cgo
            - pkg: github.com/jackc
              desc: only pgstore uses pgx
            - pkg: github.com/spf13
              desc: only the command uses cobra
            - pkg: go.opentelemetry.io/otel/sdk
              desc: the SDK is the service's choice
        schemas:
          files:
            - "$all"
            - "!$test"
            - "!**/cmd/harken/**"
            - "!**/bench/**"
            - "!**/examples/**"
            - "!**/internal/testing/**"
            - "!**/listener/schema/**"
            - "!**/internal/registry/**"
          deny:
            - pkg: github.com/harken/harken/listener/schema
              desc: a service compiles the registry's client only if it asks for it
            - pkg: github.com/harken/harken/internal/registry
              desc: a service compiles the registry's client only if it asks for it
            - pkg: github.com/twmb/franz-go/pkg/sr
              desc: a service compiles the registry's client only if it asks for it
        avro:
          files:
            - "$all"
            - "!$test"
            - "!**/cmd/harken/**"
            - "!**/bench/**"
            - "!**/examples/**"
            - "!**/internal/testing/**"
            - "!**/listener/schema/avro/**"
            - "!**/internal/registry/avroschema/**"
          deny:
            - pkg: github.com/twmb/avro
              desc: a service compiles only the formats that it imports
            - pkg: github.com/harken/harken/internal/registry/avroschema
              desc: a service compiles only the formats that it imports
            - pkg: github.com/harken/harken/listener/schema/avro
              desc: a service compiles only the formats that it imports
        protobuf:
          files:
            - "$all"
            - "!$test"
            - "!**/cmd/harken/**"
            - "!**/bench/**"
            - "!**/examples/**"
            - "!**/internal/testing/**"
            - "!**/listener/schema/protobuf/**"
            - "!**/internal/registry/protoschema/**"
          deny:
            - pkg: google.golang.org/protobuf
              desc: a service compiles only the formats that it imports
            - pkg: github.com/bufbuild
              desc: a service compiles only the formats that it imports
            - pkg: github.com/harken/harken/internal/registry/protoschema
              desc: a service compiles only the formats that it imports
            - pkg: github.com/harken/harken/listener/schema/protobuf
              desc: a service compiles only the formats that it imports
        jsonschema:
          files:
            - "$all"
            - "!$test"
            - "!**/cmd/harken/**"
            - "!**/bench/**"
            - "!**/examples/**"
            - "!**/internal/testing/**"
            - "!**/listener/schema/jsonschema/**"
          deny:
            - pkg: github.com/santhosh-tekuri
              desc: a service compiles only the formats that it imports
            - pkg: github.com/harken/harken/listener/schema/jsonschema
              desc: a service compiles only the formats that it imports
        schemas-without-cgo:
          files:
            - "**/listener/schema/**"
            - "**/internal/registry/**"
            - "**/cmd/harken/internal/decode/**"
            - "!$test"
          deny:
            - pkg: github.com/harken/harken/container
              desc: schemas need no cgo, and so no driver
            - pkg: github.com/harken/harken/producer
              desc: schemas need no cgo, and so no driver
            - pkg: github.com/harken/harken/kafkatest
              desc: schemas need no cgo, and so no driver
            - pkg: github.com/harken/harken/internal/driver/builtin
              desc: schemas need no cgo, and so no driver

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
