# NOT YET RUN: this workflow passes actionlint, and that is all that is known of it.
# docs/building.md names the variable and the secret that the Comfy Registry needs.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v7
      - name: The tag names the version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
      - run: make test test-races test-release FULL=1
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist
          if-no-files-found: error

  github:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}

  comfy-registry:
    needs: github
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
      - run: unzip -q rdna35-native-comfyui.zip && pipx install comfy-cli
      # Outside a git repository, comfy-cli uploads the whole folder, so the binaries too.
      - name: Publish the archive's folder
        working-directory: rdna35-native
        env:
          PUBLISHER: ${{ vars.COMFY_PUBLISHER_ID }}
          TOKEN: ${{ secrets.COMFY_REGISTRY_TOKEN }}
          RUFF_NO_CACHE: "true"
        run: |
          sed -i "/^\[tool.comfy\]/a PublisherId = \"${PUBLISHER:?}\"" pyproject.toml
          printf '\n[project.urls]\nRepository = "%s"\n' "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" >> pyproject.toml
          comfy --skip-prompt node publish --token "${TOKEN:?}"
