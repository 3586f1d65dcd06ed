name: Check load balancer Services
description: Judges a repository's Services as hypervisor-webhook would, and marks the lines of a pull request.

inputs:
  paths:
    description: The files and folders to check, with spaces between them.
    default: .
  base:
    description: The commit that each Service is an update of. Empty judges every Service as new.
    default: ${{ github.event.pull_request.base.sha }}
  values:
    description: The values file of the hypervisor-ccm chart. It is read from the base, so a change cannot loosen its own check.
    default: ""
  args:
    description: More arguments for `hypervisor-webhook check`, with spaces between them.
    default: ""
  version:
    description: The release to download, unless hypervisor-webhook is on PATH. The default is this action's tag.
    default: ""

runs:
  using: composite
  steps:
    - name: Install hypervisor-webhook
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.action_repository }}
        VERSION: ${{ inputs.version || github.action_ref }}
      run: |
        command -v hypervisor-webhook && exit
        case $RUNNER_OS-$RUNNER_ARCH in
          Linux-X64) architecture=amd64 ;;
          Linux-ARM64) architecture=arm64 ;;
          *) echo "::error::there is no release for $RUNNER_OS on $RUNNER_ARCH" && exit 2 ;;
        esac
        archive=hypervisor-ccm-$VERSION-linux-$architecture.tar.gz
        cd "$(mktemp -d "$RUNNER_TEMP/hypervisor-XXXXXX")"
        gh release download "$VERSION" --pattern "$archive" --pattern SHA256SUMS ||
          { echo "::error::cannot download the release $VERSION; set the input version to a release's tag" && exit 2; }
        sha256sum --check --ignore-missing SHA256SUMS
        tar --extract --file "$archive" hypervisor-webhook
        pwd >>"$GITHUB_PATH"

    - name: Check
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        BASE: ${{ inputs.base }}
        VALUES: ${{ inputs.values }}
        ARGS: ${{ inputs.args }}
      run: |
        options=(--output github --ignore-input-policies)
        if [[ $BASE ]]; then
          if ! base=$(git rev-parse --quiet --verify --end-of-options "$BASE^{commit}"); then
            git fetch --quiet --depth=1 --end-of-options origin "$BASE"
            base=$(git rev-parse FETCH_HEAD)
          fi
          options+=(--base "git:$base")
          if [[ $VALUES ]]; then
            git show "$base:./$VALUES" >"$RUNNER_TEMP/values.yaml"
            VALUES=$RUNNER_TEMP/values.yaml
          fi
        fi
        [[ -z $VALUES ]] || options+=(--values "$VALUES")
        # Words are split, and patterns are left for --exclude to match.
        set -o noglob
        hypervisor-webhook check "${options[@]}" $ARGS -- $PATHS
