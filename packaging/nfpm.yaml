name: kdir
version: ${VERSION}
arch: ${ARCH}
platform: linux
section: admin
maintainer: The kdir maintainers
license: Apache-2.0
description: |-
  Administer an Apache Kafka log directory on disk
  kdir reads, trims, compacts, verifies and repairs a Kafka node's files with no
  broker and no JVM.
rpm:
  buildhost: localhost
contents:
  - src: ${STAGE}/bin/kdir
    dst: /usr/bin/kdir
    expand: true
  - src: ${STAGE}/share
    dst: /usr/share
    type: tree
    expand: true
