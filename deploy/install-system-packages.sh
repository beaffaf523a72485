#!/bin/sh
# Installs the system packages that the demo and the tests need, and only those that are missing.
#
# Arguments name further needs: `opencl`, `opencl_loader`, `postgres`, `pgbouncer`, `curl`,
# `iproute`, `chromium` and `firefox` are for the tests alone.
#
# To add a need: a `has_NAME` check, a row in `packages_for`, and NAME in NEEDS.
set -eu

NEEDS="venv redis git $*"
PYTHON=${PYTHON:-python3}

has() { command -v "$1" >/dev/null 2>&1; }
fail() { printf '%s\n' "$*" >&2; exit 1; }

has_venv() { "$PYTHON" -c 'import ensurepip, venv' 2>/dev/null; }
has_redis() { has redis-server || has valkey-server; }
has_git() { has git; }
# macOS brings a driver of its own, and OpenCV uses no other there.
has_opencl() { [ "$(uname)" = Darwin ] || grep -qs pocl /etc/OpenCL/vendors/*.icd; }
# Programs reach a driver through this library, which Debian's drivers do not bring along.
has_opencl_loader() {
    [ "$(uname)" = Darwin ] || "$PYTHON" -c 'import ctypes; ctypes.CDLL("libOpenCL.so.1")' 2>/dev/null
}
# The tests start a server of their own, from the places that tests/support/postgres.py knows.
has_postgres() {
    for program in /usr/lib/postgresql/*/bin/postgres /usr/pgsql-*/bin/postgres \
        /usr/libexec/postgresql*/postgres /opt/homebrew/opt/postgresql*/bin/postgres \
        /usr/local/opt/postgresql*/bin/postgres; do
        if [ -x "$program" ]; then return 0; fi
    done
    has initdb && has postgres
}
has_pgbouncer() { has pgbouncer || [ -x /usr/sbin/pgbouncer ]; }
has_curl() { has curl; }
# Only Debian's is installed: Ubuntu's is a snap. Without a browser, the web page's tests skip.
has_chromium() { has chromium || ! grep -qsx ID=debian /etc/os-release; }
has_firefox() { has firefox-esr || has firefox || ! grep -qsx ID=debian /etc/os-release; }
# Only root on Linux can make network namespaces, so nobody else needs it.
has_iproute() { [ "$(uname)" != Linux ] || [ "$(id -u)" != 0 ] || has ip; }

# The package that meets a need under a manager. Of several, the first on offer is taken.
packages_for() {
    case "$1:$2" in
        venv:apt-get) "$PYTHON" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])' ;;
        venv:*) ;; # Elsewhere it is part of Python.
        redis:apt-get) echo redis-server valkey-server ;;
        redis:dnf | redis:pacman | redis:zypper) echo valkey redis ;;
        redis:*) echo redis valkey ;;
        git:*) echo git ;;
        opencl:apt-get) echo pocl-opencl-icd ;;
        opencl:*) echo pocl ;;
        opencl_loader:apt-get) echo ocl-icd-libopencl1 ;;
        opencl_loader:zypper) echo libOpenCL1 ;;
        opencl_loader:apk | opencl_loader:brew) echo opencl-icd-loader ;;
        opencl_loader:*) echo ocl-icd ;;
        postgres:dnf | postgres:zypper) echo postgresql-server ;;
        postgres:brew) echo postgresql@17 ;;
        postgres:*) echo postgresql ;;
        pgbouncer:*) echo pgbouncer ;;
        curl:*) echo curl ;;
        chromium:*) echo chromium ;;
        firefox:*) echo firefox-esr ;;
        iproute:dnf) echo iproute ;;
        iproute:*) echo iproute2 ;;
    esac
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

refresh() {
    case $manager in
        apt-get) as_root apt-get update -qq ;;
        apk) as_root apk update --quiet ;;
        # Syncing without upgrading can break Arch, so only a system that never synced does it.
        pacman) pacman -Si git >/dev/null 2>&1 || as_root pacman -Sy --noconfirm ;;
    esac
}

install_package() {
    case $manager in
        apt-get)
            as_root env DEBIAN_FRONTEND=noninteractive \
                apt-get install -qq --yes --no-install-recommends "$1"
            ;;
        dnf) as_root dnf install --assumeyes "$1" ;;
        pacman) as_root pacman -S --needed --noconfirm "$1" ;;
        zypper) as_root zypper --non-interactive install "$1" ;;
        apk) as_root apk add "$1" ;;
        brew) brew install "$1" ;;
    esac
}

"$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    fail "Skerry needs Python 3.11 or newer, and $PYTHON is not. Try: make setup PYTHON=python3.11"

missing=
for need in $NEEDS; do
    "has_$need" || missing="$missing $need"
done
[ -n "$missing" ] || exit 0

manager=
for candidate in apt-get dnf pacman zypper apk brew; do
    if has $candidate; then manager=$candidate && break; fi
done
[ -n "$manager" ] || fail "No known package manager is here. Install these yourself:$missing"

echo "These system packages are missing, and will be installed with $manager:"
for need in $missing; do
    packages=$(packages_for "$need" $manager)
    [ -n "$packages" ] || fail "$manager has no package for $need. Install it yourself."
    echo "  $(echo "$packages" | sed 's/ /, or else /g')"
done
[ $manager = brew ] || [ "$(id -u)" = 0 ] || has sudo ||
    fail "That needs root or sudo. Have them installed, and run this again."

refresh || echo "Could not refresh the package lists; trying with those at hand." >&2
for need in $missing; do
    for package in $(packages_for "$need" $manager); do
        if install_package "$package"; then break; fi
    done
    "has_$need" || fail "Could not install $need, or it is not on PATH. Install it, and run this again."
done
