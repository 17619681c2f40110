name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A Linux build runs only on its own glibc or a newer one, so it is made on an old release.
          - { runner: ubuntu-22.04, system: linux, archive: gztar }
          - { runner: windows-latest, system: windows, archive: zip }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: matrix.system == 'linux'
        run: sudo apt-get update && xargs sudo apt-get install -y < packaging/debian-packages.txt
      - run: pip install ".[package]"
      - run: python packaging/build.py
      - run: dist/trtstudio/trtstudio demo --no-window
      - run: python -c "import shutil; shutil.make_archive('trtstudio-${{ matrix.system }}', '${{ matrix.archive }}', 'dist')"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: trtstudio-${{ matrix.system }}.*

  publish:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" trtstudio-*
        env:
          GH_TOKEN: ${{ github.token }}
