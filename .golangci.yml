version: "2"

run:
  tests: true
  build-tags: [interop, full, bench]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        store-is-the-bottom-layer:
          files: ["**/store/**"]
          deny:
            - { pkg: kdir/cmd, desc: "imports point down: main, cmd, pkg, store" }
            - { pkg: kdir/pkg, desc: "imports point down: main, cmd, pkg, store" }
            - { pkg: log, desc: store never prints }
        pkg-is-below-cmd:
          files: ["**/pkg/**"]
          deny:
            - { pkg: kdir/cmd, desc: "imports point down: main, cmd, pkg, store" }
        jobs-import-only-the-shared-layer:
          # The drop-in tools are a front end, like cmd.
          files: ["**/pkg/**", "**/internal/**", "!$test", "!**/internal/dropin/**", "!**/internal/generate/**", "!**/interop/**"]
          list-mode: lax
          deny:
            - { pkg: kdir/pkg, desc: no job imports another job }
            - { pkg: kdir/internal, desc: no job imports another job }
          allow:
            - kdir/internal/commits
            - kdir/internal/pace
            - kdir/internal/partitioner
            - kdir/internal/pipeline
            - kdir/internal/placement
            - kdir/internal/recordtext
            - kdir/internal/remedy
            - kdir/internal/removal
            - kdir/internal/scratch
            - kdir/internal/serde
            - kdir/internal/spill
            - kdir/internal/verify
            - kdir/internal/view
            - kdir/pkg/change
            - kdir/pkg/config
            - kdir/pkg/failure
            - kdir/pkg/filter
            - kdir/pkg/freespace
            - kdir/pkg/live
            - kdir/pkg/settings
            - kdir/pkg/textfile
            - kdir/pkg/ui
            - kdir/pkg/units
        cobra-stays-in-cmd:
          files: ["$all", "!**/cmd/**", "!**/internal/generate/**"]
          deny:
            - { pkg: github.com/spf13/cobra, desc: only cmd knows the command line }
            - { pkg: github.com/spf13/pflag, desc: only cmd knows the command line }
        test-helpers-stay-out-of-the-binary:
          files: ["!$test", "!**/interop/**", "!**/storetest/**", "!**/internal/unpack/**"]
          deny:
            - { pkg: kdir/store/storetest, desc: it is for tests }
            - { pkg: kdir/testdata, desc: it is for tests }
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|println|os\.Std(out|err)|os\.Exit)$
          msg: store never prints or exits, and pkg is handed its streams
        - pattern: \.(MarkOldest|MarkUploaded|RaiseStart|RemovePartitions|MarkPartitions|DeleteRecords|Unlink)$|^(w|writer)\.Discard$|[cC]lient\.DeleteTopic$
          msg: records go only through internal/removal
    gocritic:
      disabled-checks: [ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    rules:
      - linters: [forbidigo]
        text: never prints
        path-except: ^(store|pkg|internal)/
      - linters: [forbidigo]
        text: internal/removal
        path: ^(store|interop|internal/removal)/
      - linters: [forbidigo]
        path: ^internal/(generate|unpack)/
      - linters: [forbidigo]
        path: _test\.go$
      # A deferred Close only releases; code that writes checks Sync and Close itself.
      - linters: [errcheck]
        source: ^\s*defer .*\.(Close|Unlock|Release)\(\)

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
