#!/usr/bin/env bash
# Installs what is missing, into .venv and through apt. Usage: setup.sh user|llama|dev|real
set -euo pipefail
cd "$(dirname "$0")/.."
level=$1

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    command -v apt-get >/dev/null || { echo "Please install: $*" >&2; return 1; }
    echo "Installing with apt: $*" >&2
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

find_python() {
    for python in ${PYTHON:-} python3 python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

missing_test_packages() {
    local package
    command -v dpkg-query >/dev/null || return 0
    for package in $(grep -hv '^#' scripts/packages/*.txt); do
        [ "$(dpkg-query -Wf '${db:Status-Status}' $package 2>/dev/null)" = installed ] ||
            echo $package
    done
}

install_system_packages() {
    local wanted=()
    command -v bwrap >/dev/null || wanted+=(bubblewrap)
    [ -x /usr/bin/python3 ] || [ -x /usr/local/bin/python3 ] || wanted+=(python3)
    [ "$level" != real ] || command -v npm >/dev/null || wanted+=(npm)
    [ "$level" != real ] || wanted+=($(missing_test_packages))
    # The demo can do without them. The tests cannot.
    [ ${#wanted[@]} = 0 ] || apt_install "${wanted[@]}" || [[ $level =~ user|llama ]]
}

make_environment() {
    local python
    # Ubuntu 22.04's own Python is 3.10, and it has 3.11 as a package.
    python=$(find_python) || { apt_install python3.11 python3.11-venv >&2 && python=python3.11; } || {
        echo "worktrial needs Python 3.11 or later. Install it, or name it: make PYTHON=..." >&2
        exit 1
    }
    "$python" -c 'import ensurepip' 2>/dev/null ||
        apt_install "$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
    "$python" -m venv .venv
}

install_project() {
    local target stamp
    case $level in
        user) target=. stamp=.venv/.installed-user ;;
        llama) target='.[llama]' stamp=.venv/.installed-llama ;;
        *) target='.[dev]' stamp=.venv/.installed-dev ;;
    esac
    [ "$stamp" -nt pyproject.toml ] && [ "$stamp" -nt constraints.txt ] && return
    echo "Installing worktrial into .venv" >&2
    .venv/bin/pip install --quiet --disable-pip-version-check -c constraints.txt -e "$target"
    touch .venv/.installed-user "$stamp"
}

# The tests of pages run axe, a checker of accessibility, in Chromium.
install_axe() {
    local version=4.14.1
    grep -qs "\"version\": \"$version\"" .venv/node_modules/axe-core/package.json ||
        npm install --silent --ignore-scripts --no-audit --no-fund --prefix .venv "axe-core@$version"
}

# Loosening a security policy is the user's decision, so this asks, and only at a terminal.
offer_apparmor_profile() {
    local restricted=/proc/sys/kernel/apparmor_restrict_unprivileged_userns answer
    local profile=/etc/apparmor.d/worktrial-bwrap
    [ -t 0 ] && [ "$(cat $restricted 2>/dev/null)" = 1 ] && [ ! -e $profile ] || return 0
    command -v bwrap >/dev/null && ! .venv/bin/worktrial doctor >/dev/null || return 0
    read -rp "AppArmor keeps bubblewrap from making sandboxes. Allow it, in $profile? [y/N] " answer
    [[ $answer == [yY]* ]] || return 0
    printf 'abi <abi/4.0>,\nprofile worktrial-bwrap %s flags=(unconfined) { userns, }\n' \
        "$(realpath "$(command -v bwrap)")" | as_root tee $profile >/dev/null
    as_root apparmor_parser --replace $profile
}

[ "$(uname)" != Linux ] || install_system_packages
[ -x .venv/bin/pip ] || make_environment
install_project
[ "$level" != real ] || install_axe
offer_apparmor_profile
