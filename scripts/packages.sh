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

# The deb-src lines for the mirrors from which this machine installs a package.
source_lines_for() {
    local uri suite keyring=
    if [[ -f /usr/share/keyrings/debian-archive-keyring.gpg && $(<"/etc/os-release") == *ID=debian* ]]; then
        keyring='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] '
    elif [[ -f /usr/share/keyrings/ubuntu-archive-keyring.gpg ]]; then
        keyring='[signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] '
    fi
    apt-cache madison "$1" | awk -F ' *[|] *' '$3 ~ / Packages$/ {print $3}' |
        while read -r uri suite _; do
            echo "deb-src $keyring$uri ${suite%/*} ${suite##*/}"
        done | sort -u
}

# fetch_source_package NAME DIR
# Uses a sources list and indexes of its own, so it needs no root and changes nothing in /etc.
fetch_source_package() {
    local name=$1 directory=$2 state=$2/apt
    rm -rf "$directory"
    mkdir -p "$state/lists/partial" "$state/cache" "$state/none"
    local -a private=(-o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache")

    source_lines_for "$name" >"$state/sources.list"
    if [[ ! -s $state/sources.list ]]; then # the machine has no indexes of its own
        apt-get "${private[@]}" update || true
        printf '%s\n' "Dir::State::Lists \"$state/lists\";" "Dir::Cache \"$state/cache\";" >"$state/conf"
        APT_CONFIG=$state/conf source_lines_for "$name" >"$state/sources.list"
    fi
    [[ -s $state/sources.list ]] ||
        fail "no apt source offers $name (Ubuntu has it in universe). Or use --mpich-tarball FILE."

    private+=(-o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none")
    apt-get "${private[@]}" update
    (cd "$directory" && apt-get "${private[@]}" source --download-only "$name")
    rm -rf "$state"
}
