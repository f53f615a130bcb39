#!/bin/sh
# Fills /downloads with the files in /list, one per line: a SHA-256, then the locations to try.
# Runs with curl, or with the seed's wget, which checks no certificate: the digest is what is trusted.
set -euf
umask 022
# Where /list and /downloads are, outside an image build.
root=${1:-}

# archive URL#COMMIT FILE: one commit as a tar archive, which no attribute in the repository can change.
archive() (
  export GIT_DIR="$root/tmp/git" GIT_TERMINAL_PROMPT=0
  [ ! -s /run/secrets/ca ] || export GIT_SSL_CAINFO="$root/tmp/ca.pem"
  rm -rf "$GIT_DIR"
  git init --quiet --bare --template= && mkdir "$GIT_DIR/info" &&
    echo '* -export-ignore -export-subst -text -ident -filter -working-tree-encoding' >"$GIT_DIR/info/attributes" &&
    { git fetch --quiet --depth 1 -- "${1%#*}" "${1##*#}" || git fetch --quiet -- "${1%#*}" '+refs/*:refs/all/*'; } &&
    git -c tar.umask=022 archive --format=tar --prefix=source/ "${1##*#}" >"$2"
)

get() {
  if [ "$1" != "${1#git+}" ]; then
    archive "${1#git+}" "$2"
  elif command -v curl >/dev/null; then
    set -- --output "$2" --url "$1"
    [ ! -s /run/secrets/ca ] || set -- --cacert "$root/tmp/ca.pem" "$@"
    curl --fail --silent --show-error --location --globoff --retry 3 --connect-timeout 30 --speed-time 60 "$@"
  else
    # The wget of Debian's busybox crashes on -T.
    timeout 600 wget -q -O "$2" "$1" || timeout 600 wget -q -O "$2" "$1"
  fi
}

# Prints the address of PROJECT/FILE, which only the index's page for the project knows.
pypi_url() {
  page=$ENVGEN_MIRROR_PYPI/${1%%/*}/
  get "$page" "$root/tmp/page" || return 0
  link=$(grep -oE 'href="[^"#]*' "$root/tmp/page" | sed 's/^href="//; s/%2[Bb]/+/g; s/&amp;/\&/g' |
    awk -v file="${1#*/}" '{ name = $0; sub(/\?.*/, "", name); sub(/.*\//, "", name) } name == file { print; exit }')
  case $link in
    '' | *://*) echo "$link" ;;
    //*) echo "${page%%//*}$link" ;;
    /*) echo "$(echo "$page" | cut -d / -f 1-3)$link" ;;
    *) echo "$page$link" ;;
  esac
}

allowed() {
  [ -n "${ENVGEN_ONLY_HOSTS:-}" ] || return 0
  address=$(echo "$1" | cut -d / -f 3)
  case $1 in git+file://*) return 0 ;; esac
  case ,$ENVGEN_ONLY_HOSTS, in *,"$address",* | *,"${address%:*}",*) return 0 ;; esac
  return 1
}

# Prints the address of a location, or nothing if it has none that may be contacted.
url() {
  case $1 in
    debian:*) echo "${ENVGEN_MIRROR_DEBIAN:+$ENVGEN_MIRROR_DEBIAN/${1#*:}}" ;;
    debian-security:*) echo "${ENVGEN_MIRROR_DEBIAN_SECURITY:+$ENVGEN_MIRROR_DEBIAN_SECURITY/${1#*:}}" ;;
    ubuntu:*) echo "${ENVGEN_MIRROR_UBUNTU:+$ENVGEN_MIRROR_UBUNTU/${1#*:}}" ;;
    ubuntu-ports:*) echo "${ENVGEN_MIRROR_UBUNTU_PORTS:+$ENVGEN_MIRROR_UBUNTU_PORTS/${1#*:}}" ;;
    conda-forge:*) echo "${ENVGEN_MIRROR_CONDA_FORGE:+$ENVGEN_MIRROR_CONDA_FORGE/${1#*:}}" ;;
    pypi:*) [ -z "${ENVGEN_MIRROR_PYPI:-}" ] || pypi_url "${1#*:}" ;;
    *) ! allowed "$1" || echo "$1" ;;
  esac
}

matches() {
  found=$(sha256sum <"$root/downloads/$1" | cut -d ' ' -f 1)
  [ "$found" != "$1" ] || return 0
  echo "error: wrong SHA-256 for $2: expected $1, found $found" >&2
  return 1
}

# A word that starts with @ is a root under which the path of the location before it is tried.
fetch() {
  digest=$1
  shift
  if [ -f "$root/downloads/$digest" ]; then
    matches "$digest" "the cached $1"
    return
  fi
  for location; do
    case $location in
      @*) location=${location#@}/$path ;;
      *) path=${location#*:} ;;
    esac
    from=$(url "$location")
    if [ -n "$from" ] && get "$from" "$root/downloads/$digest" && matches "$digest" "$location"; then return; fi
  done
  echo "error: no location gave the locked bytes of $1" >&2
  echo "Name a mirror with --build-arg ENVGEN_MIRROR_..., and a proxy's CA with --secret id=ca,src=FILE." >&2
  return 1
}

mkdir -p "$root/downloads" "$root/tmp"
if [ -s /run/secrets/ca ]; then
  cat /run/secrets/ca /etc/ssl/certs/ca-certificates.crt >"$root/tmp/ca.pem" 2>/dev/null || true
fi
while read -r line <&3; do
  # shellcheck disable=SC2086 # A line is a list of words.
  [ -z "$line" ] || fetch $line
done 3<"$root/list"
# Later stages get the order without the locations, so that a new mirror rebuilds nothing.
cut -d ' ' -f 1 "$root/list" >"$root/downloads/order"
rm -rf "$root/tmp/ca.pem" "$root/tmp/page" "$root/tmp/git"
