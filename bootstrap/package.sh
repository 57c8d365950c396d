#!/usr/bin/env bash
# Builds dist/: an archive for each of EMR's architectures, their checksums, and the bootstrap action.
#
# FEATURES=cloudwatch,s3  leaves out the EC2 API, whose compilation needs 9 GB of memory.
# QUICK_CROSS_BUILD=1     is for CI: the other architecture's archive is unoptimized, and has no `emr-labeler-aws`.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly FEATURES=${FEATURES:-cloudwatch,ec2,s3}
readonly TARGET_DIRECTORY=${CARGO_TARGET_DIR:-target}

native_architecture=$(uname -m)
staging_directory=$(mktemp -d)
trap 'rm -rf "$staging_directory"' EXIT
archive_directory=$staging_directory/emr-labeler
mkdir "$archive_directory" "$staging_directory/dist"

# Replaces the programs in archive_directory with those for one architecture.
build_programs() {
    local architecture=$1 output_directory=$TARGET_DIRECTORY/$1-unknown-linux-gnu
    rm -f "$archive_directory"/emr-labeler{,-aws}
    if [[ -n ${QUICK_CROSS_BUILD:-} && $architecture != "$native_architecture" ]]; then
        bootstrap/emr-cargo "$architecture" --locked --no-default-features
        cp "$output_directory/debug/emr-labeler" "$archive_directory"
    else
        bootstrap/emr-cargo "$architecture" --locked --no-default-features --features "$FEATURES" --release
        cp "$output_directory"/release/emr-labeler{,-aws} "$archive_directory"
    fi
}

write_archive() {
    tar -C "$staging_directory" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX \
        -czf "$staging_directory/dist/emr-labeler-$1.tar.gz" emr-labeler
}

build_programs "$native_architecture"
"$archive_directory/emr-labeler" man >"$archive_directory/emr-labeler.1"
"$archive_directory/emr-labeler" completions bash >"$archive_directory/emr-labeler.bash"
cp LICENSE systemd/emr-labeler.service docs/{alerts.yml,prometheus.yml,grafana-dashboard.json} "$archive_directory"
write_archive "$native_architecture"

if [[ $native_architecture == x86_64 ]]; then other_architecture=aarch64; else other_architecture=x86_64; fi
build_programs "$other_architecture"
write_archive "$other_architecture"

cp bootstrap/install.sh "$staging_directory/dist"
(cd "$staging_directory/dist" && sha256sum ./*.tar.gz install.sh | sed 's| \./| |' >SHA256SUMS)

rm -rf dist
mv "$staging_directory/dist" dist
ls -l dist
