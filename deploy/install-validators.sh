#!/bin/sh
# Unpacks the tools that tests/system/deploy checks this folder with, into the folder given.
#
# It needs no root and starts no daemon. A tool on PATH is left alone, and one that cannot be had
# is only reported: its tests skip.
set -u

mkdir -p "$1/bin" && tools=$(cd "$1" && pwd) || exit
PATH=$tools/bin:$PATH

has() { command -v "$1" >/dev/null 2>&1; }

from_conda_forge() {
    wanted=
    for tool in docker-compose kustomize; do has $tool || wanted="$wanted $tool"; done
    [ -n "$wanted" ] && has micromamba || return 0
    # shellcheck disable=SC2086
    micromamba create --quiet --yes --prefix "$tools/conda" --override-channels \
        --channel conda-forge $wanted >/dev/null || return 0
    for tool in $wanted; do ln -sf "../conda/bin/$tool" "$tools/bin/"; done
}

# Installing these packages would start a Prometheus server, and put systemd on a host without it.
unpack() {
    folder=$tools/$1 && shift
    mkdir -p "$folder" && (cd "$folder" && apt-get download -qq "$@" 2>/dev/null) || return
    for package in "$folder"/*.deb; do dpkg-deb --extract "$package" "$folder" && rm "$package"; done
}

promtool_from_apt() {
    ! has promtool && has apt-get || return 0
    package=prometheus
    if apt-cache show promtool 2>/dev/null | grep -q '^Package'; then package=promtool; fi
    unpack prometheus $package && ln -sf ../prometheus/usr/bin/promtool "$tools/bin/"
}

systemd_from_apt() {
    ! has systemd-analyze && has apt-get || return 0
    missing=$(apt-get install --simulate --no-install-recommends systemd | awk '/^Inst /{print $2}')
    # shellcheck disable=SC2086
    [ -n "$missing" ] && unpack systemd $missing || return 0
    libraries=$(find "$tools/systemd" -name 'lib*.so*' -exec dirname {} + | sort -u | paste -sd:)
    units=$(find "$tools/systemd" -name sysinit.target -exec dirname {} +)
    cat >"$tools/bin/systemd-analyze" <<END
#!/bin/sh
export LD_LIBRARY_PATH='$libraries' SYSTEMD_UNIT_PATH='$units'
exec '$tools/systemd/usr/bin/systemd-analyze' "\$@"
END
    chmod +x "$tools/bin/systemd-analyze"
}

from_conda_forge &
promtool_from_apt &
systemd_from_apt &
wait

for tool in docker-compose kustomize promtool systemd-analyze; do
    has $tool || echo "$tool could not be fetched, so the tests that need it will skip."
done
