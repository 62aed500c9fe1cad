version: "2"

run:
  relative-path-mode: gomod

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Import directions. A layer may import its own subpackages; cmd and tests may import anything.
      rules:
        fleet:
          list-mode: lax
          files: ["${base-path}/fleet/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
          deny: &other-layers
            - pkg: github.com/berth/berth
              desc: imports must follow the layers in docs/architecture.md
        policy:
          list-mode: lax
          files: ["${base-path}/policy/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/policy
          deny: *other-layers
        preemption:
          list-mode: lax
          files: ["${base-path}/preemption/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/policy
            - github.com/berth/berth/preemption
          deny: *other-layers
        reservation:
          list-mode: lax
          files: ["${base-path}/reservation/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/reservation
          deny: *other-layers
        planning:
          list-mode: lax
          files: ["${base-path}/internal/recheck/**", "${base-path}/internal/searchpool/**", "${base-path}/internal/quota/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/policy
          deny: *other-layers
        events:
          list-mode: lax
          files: ["${base-path}/internal/events/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/internal/waiting
          deny: *other-layers
        waiting:
          list-mode: lax
          files: ["${base-path}/internal/waiting/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/reservation
          deny: *other-layers
        engine:
          list-mode: lax
          files: ["${base-path}/internal/engine/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/policy
            - github.com/berth/berth/reservation
            - github.com/berth/berth/internal/quota
            - github.com/berth/berth/internal/recheck
            - github.com/berth/berth/internal/searchpool
            - github.com/berth/berth/internal/waiting
            - github.com/berth/berth/internal/engine
          deny: *other-layers
        devices:
          list-mode: lax
          files: ["${base-path}/internal/devices/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
          deny: *other-layers
        kube:
          list-mode: lax
          files: ["${base-path}/internal/kube/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/policy
            - github.com/berth/berth/reservation
            - github.com/berth/berth/internal/waiting
            - github.com/berth/berth/internal/engine
            - github.com/berth/berth/internal/events
            - github.com/berth/berth/internal/feed
            - github.com/berth/berth/internal/devices
            - github.com/berth/berth/internal/quota
            - github.com/berth/berth/internal/kube
          deny: *other-layers
        controller:
          list-mode: lax
          files: ["${base-path}/internal/controller/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/reservation
            - github.com/berth/berth/openapi
            - github.com/berth/berth/internal/apis
            - github.com/berth/berth/internal/waiting
            - github.com/berth/berth/internal/engine
            - github.com/berth/berth/internal/events
            - github.com/berth/berth/internal/feed
            - github.com/berth/berth/internal/kube
          deny: *other-layers
        karmada:
          list-mode: lax
          files: ["${base-path}/internal/karmada/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/policy
            - github.com/berth/berth/reservation
            - github.com/berth/berth/internal/waiting
            - github.com/berth/berth/internal/engine
            - github.com/berth/berth/internal/events
            - github.com/berth/berth/internal/feed
            - github.com/berth/berth/internal/karmada
            - github.com/berth/berth/internal/kube
            - github.com/berth/berth/internal/quota
            - github.com/berth/berth/openapi
          deny: *other-layers
        reference:
          list-mode: lax
          files: ["${base-path}/internal/reference/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/openapi
            - github.com/berth/berth/internal/apis
            - github.com/berth/berth/internal/karmada/object
            - github.com/berth/berth/internal/kube
          deny: *other-layers
        handlers:
          list-mode: lax
          files: ["${base-path}/handlers/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/policy
            - github.com/berth/berth/reservation
            - github.com/berth/berth/handlers
            - github.com/berth/berth/internal/auth
            - github.com/berth/berth/internal/reference
            - github.com/berth/berth/internal/engine
            - github.com/berth/berth/internal/karmada
            - github.com/berth/berth/internal/kube
            - github.com/berth/berth/internal/page
            - github.com/berth/berth/openapi
          deny: *other-layers
        openapi:
          list-mode: lax
          files: ["${base-path}/openapi/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/openapi
          deny: *other-layers
        apis:
          list-mode: lax
          files: ["${base-path}/internal/apis/**", "!$test"]
          allow:
            - github.com/berth/berth/fleet
            - github.com/berth/berth/openapi
          deny: *other-layers
        standalone:
          list-mode: lax
          files:
            - ${base-path}/internal/manifest/*.go
            - ${base-path}/internal/feed/**
            - ${base-path}/internal/auth/**
            - ${base-path}/internal/certs/**
            - ${base-path}/internal/page/**
            - ${base-path}/internal/smalldisk/**
            - "!$test"
          deny: *other-layers
        offline:
          list-mode: lax
          files: ["${base-path}/internal/manifest/objects/**", "${base-path}/internal/simulate/**", "${base-path}/internal/config/**", "!$test"]
          deny:
            - pkg: github.com/berth/berth/handlers
              desc: reading files and simulating need no server
        pure:
          list-mode: lax
          files: ["${base-path}/fleet/**", "${base-path}/policy/**", "${base-path}/preemption/**", "${base-path}/internal/quota/**", "${base-path}/internal/devices/**", "!$test"]
          deny:
            - pkg: go.etcd.io
              desc: the core has no store
            - pkg: net/http
              desc: the core has no network
            - pkg: os
              desc: the core has no files and no environment
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/berth/berth

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
