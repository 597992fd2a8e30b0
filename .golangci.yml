version: "2"

run:
  tests: true
  build-tags: [soak, dist, e2e]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - {pattern: '^errors\.Join$', msg: "use fault.Join, which keeps the exit code"}
    revive:
      # revive's defaults without error-strings: errors here are sentences for the user.
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: empty-block
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: redefines-builtin-id
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: unused-parameter
        - name: var-declaration
        - name: var-naming
    staticcheck:
      # ST1005 is the same rule about error strings. The others are off by default.
      checks: [all, -ST1005, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path: '_test\.go$|^(hack|examples|test|internal/testenv)/'}
      # A test's Go edit must have upgrade.Func's signature, also where it cannot fail.
      - {linters: [unparam], text: '^Test\w+\$\d+ - result 0 \(error\) is always nil'}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/upgrade/upgrade]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
