# shellcheck shell=bash
# Questions to dpkg.

# Prints the .deb package that has a file. dpkg may know it by its path from before the merge of /usr.
owner() {
  local path
  path=$(realpath --canonicalize-missing "$1")
  { dpkg-query --search "$path" "${path#/usr}" 2>/dev/null || true; } | sed -n '/^diversion/d; s/[:,].*//p; q'
}

# Prints the packages that every installation has: the Essential ones, and what those depend on.
essential_debs() {
  local status name is_essential provides depends alias relation queue=() i
  local -A needs providers seen
  while IFS=';' read -r status name is_essential provides depends; do
    [[ $status == installed ]] || continue
    needs[$name]=$depends providers[$name]=$name
    for alias in ${provides//,/ }; do : "${providers[$alias]:=$name}"; done
    [[ $is_essential != yes ]] || queue+=("$name")
  done < <(dpkg-query --show --showformat '${db:Status-Status};${Package};${Essential};${Provides};${Pre-Depends},${Depends}\n' |
    sed -E 's/\([^)]*\)|:any| //g')
  for ((i = 0; i < ${#queue[@]}; i++)); do
    name=${queue[i]}
    [[ ! -v seen[$name] ]] || continue
    seen[$name]=1
    echo "$name"
    for relation in ${needs[$name]//,/ }; do
      for alias in ${relation//|/ }; do
        if [[ -v providers[$alias] ]]; then queue+=("${providers[$alias]}") && break; fi
      done
    done
  done
}
