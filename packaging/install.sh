#!/bin/sh
# Lays out kdir's files, for make install and for every package.
# Usage, from the project's root: install.sh BINARY BIN_DIR SHARE_DIR
set -eu
binary=$1 bin=$2 share=$3

put() { # put MODE DIR FILE...
  mode=$1 dir=$2
  shift 2
  install -d "$dir"
  install -m "$mode" "$@" "$dir"
}

put 755 "$bin" "$binary"
put 644 "$share/man/man1" man/*.1
put 644 "$share/zsh/site-functions" completions/_kdir
put 644 "$share/fish/vendor_completions.d" completions/kdir.fish
install -d "$share/bash-completion/completions"
install -m 644 completions/kdir.bash "$share/bash-completion/completions/kdir"
put 644 "$share/doc/kdir" README.md CHANGELOG.md LICENSE
put 644 "$share/doc/kdir/docs" docs/*.md
put 644 "$share/doc/kdir/docs/runbooks" docs/runbooks/*.md
put 644 "$share/doc/kdir/packaging/examples" packaging/examples/*
