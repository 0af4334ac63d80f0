# A tag such as v0.2.0 publishes the wheel, the chart and the images. A manual run only builds them.
# docs/development.md lists the variables and the secret that it needs.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - id: version
        name: Check that the tag, the package and the chart have one version
        run: |
          version=$(python -c 'import lwsboot; print(lwsboot.__version__)')
          if [[ $GITHUB_REF_TYPE == tag && $GITHUB_REF_NAME != "v$version" ]]; then
            echo "The tag is $GITHUB_REF_NAME, but lwsboot/__init__.py has the version $version." >&2
            exit 1
          fi
          if ! grep -qx "version: $version" integrations/monitor/Chart.yaml; then
            echo "integrations/monitor/Chart.yaml lacks the version $version." >&2
            exit 1
          fi
          echo "version=$version" >>"$GITHUB_OUTPUT"
      - name: Test
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0 # Many tests make user namespaces.
          make lint test
      - id: build
        name: Build the wheel and the chart
        run: |
          python -m pip wheel --no-deps --wheel-dir dist .
          helm package integrations/monitor --destination dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  images:
    needs: packages
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        include:
          - {name: lwsboot, extras: ""}
          - {name: lwsboot-monitor, extras: "[monitor]"}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - if: github.ref_type == 'tag'
        uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          build-args: EXTRAS=${{ matrix.extras }}
          push: ${{ github.ref_type == 'tag' }}
          tags: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/${{ matrix.name }}:${{ needs.packages.outputs.version }}

  release:
    if: github.ref_type == 'tag'
    needs: [packages, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Attach the wheel and the chart to a release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes "CHANGELOG.md has the changes and the upgrade steps."
