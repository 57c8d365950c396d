#!/bin/bash
# The EMR bootstrap action. It never waits for YARN, which EMR installs only after it returns.
set -euo pipefail

readonly BINARY=/usr/bin/emr-labeler
readonly AWS_PROGRAM=/usr/bin/emr-labeler-aws
readonly CONFIG=/etc/emr-labeler/config.toml
readonly UNIT=/etc/systemd/system/emr-labeler.service
readonly FOLLOW=$UNIT.d/follow.conf
readonly MANUAL=/usr/share/man/man1/emr-labeler.1
readonly COMPLETIONS=/usr/share/bash-completion/completions/emr-labeler
readonly DOWNLOAD_ATTEMPTS=5

usage() {
    cat <<'END'
Usage: install.sh SOURCE [CONFIG]
       install.sh --follow SOURCE CONFIG
       install.sh --uninstall

SOURCE    the directory that `make dist` made, or one archive in it: an s3:// address or a local path
CONFIG    a config.toml, likewise; without it, the installed configuration stays, followed or not
--follow  the agent checks CONFIG in S3 each minute, and takes its changes

Example:
  install.sh s3://my-bucket/emr-labeler/0.2.0 s3://my-bucket/emr-labeler/config.toml
END
}

fail() {
    echo "emr-labeler: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

fetch() {
    local from=$1 to=$2 attempt
    if [[ $from != s3://* ]]; then
        cp -- "$from" "$to" || fail "cannot read $from"
        return
    fi
    for ((attempt = 1; ; attempt++)); do
        aws s3 cp --only-show-errors --cli-connect-timeout 10 --cli-read-timeout 30 "$from" "$to" && return
        ((attempt < DOWNLOAD_ATTEMPTS)) || fail "cannot download $from: check the address and the instance role"
        sleep "$((2 ** (attempt - 1) / 2)).$((RANDOM % 10))"
    done
}

verify() {
    local name=$1 expected actual
    expected=$(tr -d '\r' <"$work/SHA256SUMS" | awk -v name="$name" '$2 == name || $2 == "*" name { print tolower($1) }')
    [[ -n $expected ]] || fail "SHA256SUMS does not list $name"
    actual=$(sha256sum <"$work/archive")
    [[ ${actual%% *} == "$expected" ]] || fail "the checksum of $name does not match SHA256SUMS: upload dist/ again"
}

# Copies a file to beside its place, from where a rename makes it live in one step.
stage() {
    local mode=$1 from=$2 to=$3
    as_root install -d -m 755 "${to%/*}"
    staged+=("$to")
    as_root install -m "$mode" "$from" "$to.new"
}

# The message names the file as the user knows it, and not the downloaded copy.
validate() {
    local file=$1 name=$2 consequence=$3 said
    said=$("$BINARY.new" explain --config "$file" 2>&1) || fail "${said/"$file"/"$name"}$consequence"
}

fetch_followed_config() {
    local consequence="; the agent will keep checking it"
    fetch "$1" "$work/config.toml"
    validate "$work/config.toml" "$1" "$consequence"
    LC_ALL=C grep -aq '^[^#]*[=[]' "$work/config.toml" || fail "$1 is empty$consequence"
}

# The service's settings for following an object. systemd gives backslashes, quotes and percent signs a meaning.
follow_settings() {
    echo '[Service]'
    printf '%s\n' "$1" | sed 's/[\"]/\\&/g; s/%/%%/g; s/.*/Environment="EMR_LABELER_FOLLOW=&"/'
    echo "ReadWriteDirectories=${CONFIG%/*}"
}

activate() {
    as_root systemctl daemon-reload && as_root systemctl --quiet enable emr-labeler && as_root systemctl restart emr-labeler
}

roll_back() {
    local file
    [[ -e $UNIT.old ]] || as_root systemctl --quiet disable --now emr-labeler || true
    for file in "${staged[@]}"; do
        if [[ -e $file.old ]]; then as_root mv -f "$file.old" "$file"; else as_root rm -f "$file"; fi
    done
    [[ ! -e $UNIT ]] || activate
}

clean_up() {
    rm -rf "$work"
    ((${#staged[@]} == 0)) || as_root rm -f "${staged[@]/%/.new}" "${staged[@]/%/.old}"
}

install_from() {
    local source=${1%/} config=${2:-} archive file
    archive=$source/emr-labeler-$(uname -m).tar.gz
    [[ $source != *.tar.gz ]] || archive=$source
    if ((follows)) && [[ $config != s3://?*/?* || $config == *[[:cntrl:]]* ]]; then
        fail "--follow needs CONFIG at an s3:// address"
    fi
    work=$(mktemp -d)
    staged=()
    trap clean_up EXIT

    fetch "$archive" "$work/archive"
    fetch "$(dirname -- "$archive")/SHA256SUMS" "$work/SHA256SUMS"
    verify "${archive##*/}"
    tar -xzf "$work/archive" -C "$work" --strip-components=1 --no-same-owner || fail "$archive is not an archive"

    # Run from its installation directory, since /tmp may forbid running programs.
    stage 755 "$work/emr-labeler" "$BINARY"
    "$BINARY.new" --version || fail "the binary in $archive does not run on this $(uname -m) machine"
    if ((follows)); then
        # EMR terminates a node whose bootstrap action fails, so a bad object must not fail it. The agent then takes
        # the last good configuration, or holds the node in PENDING.
        if (fetch_followed_config "$config"); then stage 644 "$work/config.toml" "$CONFIG"; fi
        follow_settings "$config" >"$work/follow.conf"
        stage 644 "$work/follow.conf" "$FOLLOW"
        as_root install -d -m 755 "${CONFIG%/*}"
    elif [[ -n $config ]]; then
        fetch "$config" "$work/config.toml"
        validate "$work/config.toml" "$config" "; nothing was changed"
        stage 644 "$work/config.toml" "$CONFIG"
        # An empty file ends the following of an earlier install.
        [[ ! -e $FOLLOW ]] || stage 644 /dev/null "$FOLLOW"
    elif [[ -e $CONFIG && ! -s $FOLLOW ]]; then
        validate "$CONFIG" "$CONFIG" "; nothing was changed"
    fi
    stage 755 "$work/emr-labeler-aws" "$AWS_PROGRAM"
    stage 644 "$work/emr-labeler.service" "$UNIT"
    stage 644 "$work/emr-labeler.1" "$MANUAL"
    stage 644 "$work/emr-labeler.bash" "$COMPLETIONS"

    for file in "${staged[@]}"; do
        [[ ! -e $file ]] || as_root ln -f "$file" "$file.old"
        as_root mv -f "$file.new" "$file"
    done
    if ! activate; then
        as_root journalctl --no-pager --lines 10 --unit emr-labeler >&2 || true
        roll_back || true
        fail "the service did not start; what was installed before is back"
    fi
    echo "emr-labeler is running; see \`emr-labeler status\`"
}

uninstall() {
    local site=${YARN_CONF_DIR:-${HADOOP_CONF_DIR:-/etc/hadoop/conf}}/yarn-site.xml
    if as_root grep -qsF "$BINARY" "$site"; then
        fail "$site names $BINARY as a provider, and the NodeManager would not start without it:" \
            "remove the yarn.nodemanager.node-labels.provider and yarn.nodemanager.node-attributes.provider settings first"
    fi
    [[ ! -e $UNIT ]] || as_root systemctl --quiet disable --now emr-labeler
    as_root rm -rf "$BINARY" "$AWS_PROGRAM" "$UNIT" "$FOLLOW" "$MANUAL" "$COMPLETIONS" /run/emr-labeler
    as_root systemctl daemon-reload
    echo "emr-labeler is removed; the node keeps its own label, and ${CONFIG%/*} is untouched"
}

follows=0
for argument; do
    shift
    if [[ $argument == --follow ]]; then follows=1; else set -- "$@" "$argument"; fi
done
case "$#:${1:-}" in
1:--help | 1:-h) usage ;;
1:--uninstall) uninstall ;;
[12]:[!-]*) install_from "$@" ;;
*) usage >&2 && exit 2 ;;
esac
