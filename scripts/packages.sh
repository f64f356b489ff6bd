# shellcheck shell=bash
# Debian and Ubuntu packages. Needs steps.sh.

is_installed() {
    [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

apt_install() {
    local -a as_root=()
    ((EUID == 0)) || as_root=(sudo)
    # One unreachable source should not stop us: the install says if something is lacking.
    "${as_root[@]}" apt-get update || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
}

install_packages() {
    local package
    local -a missing=()
    command -v apt-get >/dev/null ||
        fail "this script needs Debian or Ubuntu. docs/install.md has the steps for other systems."
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    if ((EUID != 0)); then
        say "Missing packages need sudo: ${missing[*]}"
        sudo true || fail "ask an administrator to run: apt-get install ${missing[*]}"
    fi
    step "Installing ${missing[*]}" packages apt_install "${missing[@]}"
}

is_debian() {
    grep -qx 'ID=debian' /etc/os-release
}

# source_lines_for NAME LEAST_VERSION
# The deb-src lines for the mirrors from which this machine installs a package. If its version is too
# old, they name the distribution's first release that has MPICH 4.2, on the same mirrors.
source_lines_for() {
    local version uri suite keyring=ubuntu later=noble
    ! is_debian || { keyring=debian later=trixie; }
    apt-cache madison "$1" | awk -F ' *[|] *' '$3 ~ / Packages$/ {print $2, $3}' |
        while read -r version uri suite _; do
            if dpkg --compare-versions "$version" lt "$2"; then
                [[ ${suite%/*} != *-* ]] || continue # updates and backports
                suite=$later/${suite##*/}
            fi
            echo "deb-src [signed-by=/usr/share/keyrings/$keyring-archive-keyring.gpg]" \
                "$uri ${suite%/*} ${suite##*/}"
        done | sort -u
}

# fetch_source_package SOURCE BINARY LEAST_VERSION DIR
# Uses a sources list and indexes of its own, so it needs no root and changes nothing in /etc.
fetch_source_package() {
    local name=$1 directory=$4 state=$4/apt
    rm -rf "$directory"
    mkdir -p "$state/lists/partial" "$state/cache" "$state/none"
    local -a private=(-o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache")

    source_lines_for "$2" "$3" >"$state/sources.list"
    if [[ ! -s $state/sources.list ]]; then # the machine has no indexes of its own
        apt-get "${private[@]}" update || true
        printf '%s\n' "Dir::State::Lists \"$state/lists\";" "Dir::Cache \"$state/cache\";" >"$state/conf"
        APT_CONFIG=$state/conf source_lines_for "$2" "$3" >"$state/sources.list"
    fi
    [[ -s $state/sources.list ]] ||
        fail "no apt source offers $name (Ubuntu has it in universe). Or use --$name-tarball FILE."

    private+=(-o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none")
    apt-get "${private[@]}" update
    (cd "$directory" && apt-get "${private[@]}" source --download-only "$name") ||
        fail "the mirror did not deliver the source package $name. Use --$name-tarball FILE."
    rm -rf "$state"
}
