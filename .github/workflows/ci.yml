name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Ubuntu's chromium is a snap, which does not run in CI. Debian's is an ordinary package.
    container:
      image: node:20-bookworm
      # The sandbox needs user namespaces, and a /tmp that is not itself an overlay.
      options: --init --privileged --tmpfs /tmp:exec
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run
