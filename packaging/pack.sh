#!/bin/sh
# Packs dist/kdir as an archive and, for Linux, as a deb and an rpm.
# Usage, from the project's root: pack.sh VERSION OS ARCH
set -eu
export VERSION="$1" ARCH="$3"
os=$2
name=kdir_${VERSION}_${os}_$ARCH
export STAGE="dist/$name"
trap 'rm -rf "$STAGE"' EXIT

packaging/install.sh dist/kdir "$STAGE/bin" "$STAGE/share"
# Outside PATH, so that they never take the place of Kafka's own scripts unasked.
mkdir -p "$STAGE/share/kdir/links"
for page in man/kdir-kafka-*.1; do
  tool=$(basename "$page" .1)
  for link in "${tool#kdir-}" "${tool#kdir-}.sh"; do ln -s ../../../bin/kdir "$STAGE/share/kdir/links/$link"; done
done
tar -C dist -czf "dist/$name.tar.gz" "$name"

[ "$os" = linux ] || exit 0
bin/nfpm package --config packaging/nfpm.yaml --packager rpm --target dist
# Debian's zsh looks here, and not in site-functions.
mv "$STAGE/share/zsh/site-functions" "$STAGE/share/zsh/vendor-completions"
bin/nfpm package --config packaging/nfpm.yaml --packager deb --target dist
