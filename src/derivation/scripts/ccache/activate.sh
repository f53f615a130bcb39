# shellcheck shell=bash
# Sends what this shell compiles through ccache.
: "${_scratch:?}"
_home=/run/envgen/ccache

# ccache knows the headers that a file was compiled with, and not those that were looked for in vain. So each entry also
# depends on the project's headers that could be found in place of another, or that somebody asks about.
ambiguous_headers() {
  local folders headers=(-regextype egrep -regex '.*(\.(h|hh|hpp|hxx|h\+\+|cuh|inl|inc|ipp|tcc|def)|/include/(.*/)?[^./]+)' ! -type d)
  IFS=: read -ra folders <<<"${CPLUS_INCLUDE_PATH:-}"
  find /src "${headers[@]}" -printf '%f\t%p\n' | sort >"$_scratch/headers"
  {
    cut -f 1 "$_scratch/headers" | uniq --repeated
    find -H /usr/include /usr/local/include "${folders[@]}" ! -type d -printf '%f\n' 2>/dev/null || true
    grep -rIhoP '__has_include\w*\s*\(\s*[<"]([^>"]*/)?\K[^>"/]+' /src || true
  } | sort -u | join -t $'\t' -o 2.2 - "$_scratch/headers"
}

# compile.sh and original.sh write a line for each call. An old ccache counts only for all builds together.
report() {
  local asked compiled
  asked=$(wc -l <"$_scratch/asked") compiled=$(wc -l <"$_scratch/compiled")
  echo "envgen: compiler cache: $((asked - compiled)) taken, $compiled compiled"
}

# Unpacked, and not installed, so that it is in no image. There is nothing to unpack if `sdk` has it.
for _deb in "$_home"/debs/*; do
  [[ ! -f $_deb || $_deb == */order ]] || dpkg-deb --extract "$_deb" "$_scratch/ccache"
done
cc -O2 -shared -fPIC "$_home/scripts/intercept.c" -o "$_scratch/intercept.so"
install -m 755 "$_home/scripts/original.sh" "$_scratch/original"
{ cat "$_home/steps/sdk" && LC_ALL=C ambiguous_headers; } | sha256sum | cut -c 1-32 >"$_scratch/surroundings"
if grep -rIqE '\.incbin\b|\.include\s*\\"' /src; then
  echo "envgen: warning: the compiler cache is off, since the project has the assembler's .incbin or .include, and no compiler lists such files"
else
  export LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$_scratch/intercept.so ASAN_OPTIONS=verify_asan_link_order=0:${ASAN_OPTIONS:-}
fi
stamp "$_home/kept/began-$(<"$_home/steps/sdk")"
touch "$_scratch"/{asked,compiled}
trap report EXIT
