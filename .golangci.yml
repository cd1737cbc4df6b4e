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
            - { pkg: kdir/cmd, desc: "imports point down: cmd, jobs, core, base, store" }
            - { pkg: kdir/pkg, desc: "imports point down: cmd, jobs, core, base, store" }
            - { pkg: log, desc: store never prints }
        base-is-below-core:
          files: ["**/pkg/base/**"]
          deny:
            - { pkg: kdir/pkg/core, desc: "imports point down: cmd, jobs, core, base, store" }
            - { pkg: kdir/pkg/jobs, desc: "imports point down: cmd, jobs, core, base, store" }
        core-is-below-jobs:
          files: ["**/pkg/core/**"]
          deny:
            - { pkg: kdir/pkg/jobs, desc: "imports point down: cmd, jobs, core, base, store" }
        pkg-is-below-cmd:
          files: ["**/pkg/**"]
          deny:
            - { pkg: kdir/cmd, desc: "imports point down: cmd, jobs, core, base, store" }
        # A job may use another only where its work includes the other's. Each such job has a rule of its own below.
        jobs-stand-alone:
          files: ["**/pkg/jobs/**", "!$test", "!**/jobs/admin/**", "!**/jobs/backup/**", "!**/jobs/balance/**", "!**/jobs/doctor/**", "!**/jobs/assertion/**", "!**/jobs/erase/**"]
          deny: &other-jobs
            - { pkg: kdir/pkg/jobs, desc: "list the edge in .golangci.yml if this job really includes the other" }
        deleting-a-topic-deletes-its-commits:
          files: ["**/pkg/jobs/admin/**", "!$test"]
          list-mode: lax
          deny: *other-jobs
          allow: [kdir/pkg/jobs/groups, kdir/pkg/jobs/cleaner] # an export leaves out what a compact run has set
        a-restore-creates-topics-and-commits:
          files: ["**/pkg/jobs/backup/**", "!$test"]
          list-mode: lax
          deny: *other-jobs
          allow: [kdir/pkg/jobs/admin, kdir/pkg/jobs/groups, kdir/pkg/jobs/cleaner] # a backup leaves out what a compact run has set
        a-stopped-node-balances-by-moving:
          files: ["**/pkg/jobs/balance/**", "!$test"]
          list-mode: lax
          deny: *other-jobs
          allow: [kdir/pkg/jobs/logdirs]
        doctor-runs-the-checks:
          files: ["**/pkg/jobs/doctor/**", "!$test"]
          list-mode: lax
          deny: *other-jobs
          allow: [kdir/pkg/jobs/startup, kdir/pkg/jobs/compact, kdir/pkg/jobs/cleaner, kdir/pkg/jobs/retention, kdir/pkg/jobs/capacity]
        rules-can-be-about-the-capacity-plan:
          files: ["**/pkg/jobs/assertion/**", "!$test"]
          list-mode: lax
          deny: *other-jobs
          allow: [kdir/pkg/jobs/capacity]
        erasing-selects-as-reading-does:
          files: ["**/pkg/jobs/erase/**", "!$test"]
          list-mode: lax
          deny: *other-jobs
          allow: [kdir/pkg/jobs/records]
        cobra-stays-in-cmd:
          files: ["$all", "!**/cmd/**"]
          deny:
            - { pkg: github.com/spf13/cobra, desc: only cmd knows the command line }
            - { pkg: github.com/spf13/pflag, desc: only cmd knows the command line }
        test-helpers-stay-out-of-the-binary:
          files: ["!$test", "!**/interop/**", "!**/storetest/**"]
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
          msg: records go only through pkg/core/removal
        - pattern: ^rapid\.Check$
          msg: property.Check seeds it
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
        path-except: ^(store|pkg|cmd/dropin)/
      - linters: [forbidigo]
        text: pkg/core/removal
        path: ^(store|interop|pkg/core/removal)/
      - linters: [forbidigo]
        path: ^(cmd/generate|store/storetest/unpack)/
      - linters: [forbidigo]
        text: never prints|pkg/core/removal
        path: _test\.go$
      - linters: [forbidigo]
        path: ^store/storetest/property/
      # Most age keys in use are X25519, so backups take them as well as the post-quantum kind.
      - linters: [staticcheck]
        text: "SA1019: filippo.io/age.* not post-quantum"
      # A deferred Close only releases; code that writes checks Sync and Close itself.
      - linters: [errcheck]
        source: ^\s*defer .*\.(Close|Unlock|Release)\(\)

formatters:
  enable: [gofmt, golines]
  settings:
    golines:
      max-len: 130
      tab-len: 4
      reformat-tags: false
      chain-split-dots: false

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
