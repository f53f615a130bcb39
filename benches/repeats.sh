# shellcheck shell=bash
# What a team does again and again: edits, pipelines and plans. Sourced by scripts/bench.
: "${work:?}" "${here:?}"

# project small|gloo: enters a workspace with that project's files, and sets $source to one of its kernels.
project() {
  rm -rf "$work/project"
  cp -r "$here/benches/small" "$work/project"
  cd "$work/project" || exit
  source=src/add.cu
  if [[ $1 == gloo ]]; then
    envgen -C "$here" fetch gloo >"$work/files" 2>/dev/null
    rm -r src CMakeLists.txt
    tar --extract --file "$(<"$work/files")/$(grep -oP 'sha256 = "\K\w+' "$here/images/gloo.toml")"
    {
      echo 'publish-variants = ["default"]'
      sed -e '/^sources = \[/,/^]/c path = "."\ncompiler-cache = true' -e '/^\[tests/,$d' -e 's/^build = \[/&"ninja-build", /' "$here/images/gloo.toml"
      sed -n -e "s/ctest/gloo\/test\/gloo_test --gtest_filter='MathTest*'/" -e '/^\[tests/,$p' "$here/benches/small/images/app.toml"
    } >images/app.toml
    source=gloo/cuda_private.cu
  fi
  echo 'redistribute = ["cuda"]' >envgen.toml
  git init --quiet
  envgen lock 2>/dev/null
  echo "echo \"// \$(date +%N)\" >>$source" >"$work/edit"
}

# once COMMAND...: prints the seconds that it takes. Its output is in $work/log.
once() {
  local began=$EPOCHREALTIME
  "$@" &>"$work/log" || die "$(tail -n 40 "$work/log")"
  jq -n "$EPOCHREALTIME - $began"
}

# bare BEFORE COMMAND: prints the seconds of a command in a container that is running already.
bare() {
  # shellcheck disable=SC2016 # The container expands it.
  envgen shell --incremental -- bash -ec 'cd /build; eval "$0"; began=$EPOCHREALTIME; (eval "$1") >&2
    echo "$EPOCHREALTIME - $began"' "$1" "$2" 2>"$work/log" | xargs -d '\n' jq -n
}

median() { printf '%s\n' "$@" | sort -g | sed -n "$((($# + 1) / 2))p"; }

beside_bare() { compare "$@" "$(printf '%+.2f s' "$(jq -n "$2 - $4")")"; }

edit_loop() {
  local ours peer full generator suites='envgen-suite data; envgen-suite unit'
  use_docker
  project "$1"
  for generator in Ninja 'Unix Makefiles'; do
    sed -i '/^\[env\]/,$d' images/app.toml
    printf '[env]\nCMAKE_GENERATOR = "%s"\n' "$generator" >>images/app.toml
    envgen build --target dev &>/dev/null
    full=$(once envgen test --incremental)
    # The two take turns, since a machine's speed drifts.
    ours=() peer=()
    for _ in {1..7}; do
      sh "$work/edit"
      ours+=("$(once envgen test --incremental)")
      peer+=("$(bare "touch /src/$source" "cmake --build . --parallel $(nproc); $suites")")
    done
    beside_bare "$1: an edit, ${generator##* }" "$(median "${ours[@]}")" "the bare container" "$(median "${peer[@]}")"
  done
  beside_bare "$1: nothing changed" "$(seconds 'envgen test --incremental' --runs 5)" "the suites alone" "$(bare true "$suites")"

  sh "$work/edit"
  if envgen test --incremental data -- missing &>/dev/null; then die "the suite has not failed"; fi
  compare "$1: shell --suite after a failure" "$(once envgen shell --suite data -- true)" "a full build" "$full" "$(work_done)"
}

# What $work/log shows to have been compiled and run.
work_done() {
  local compiled suites
  compiled=$(grep -oP 'compiler cache: \d+ taken, \K\d+' "$work/log" || grep -cE 'envgen: project compile|Cached the project' "$work/log" || true)
  suites=$(sed -n 's/^Running the suite //p' "$work/log" | xargs)
  echo "$compiled compiled, suites: ${suites:-none}"
}

compile_step() { grep -oP 'Built the project in \K\d+' "$work/log"; }

# pipeline ARGUMENT...: the jobs that the plan asks for.
pipeline() {
  local jobs job
  rm -rf envgen-out
  jobs=$(envgen ci plan "$@")
  for job in build test publish; do
    if jq --exit-status ".${job}[0]" <<<"$jobs" >/dev/null; then envgen ci "$job" --verbose "$@" || return; fi
  done
}

# afresh TITLE PEER SECONDS COMMAND...: on a new runner.
afresh() {
  on_new_runner "${@:4}" &>"$work/log" || die "$(tail -n 40 "$work/log")"
  compare "$1" "$(<"$work/seconds")" "$2" "$3" "$(work_done)"
}

pipelines() {
  local whole compile job
  use_docker
  project "$1"
  [[ -f $work/registry.yml ]] || start_registry
  export ENVGEN_REGISTRY=127.0.0.1:5917/$1
  envgen build --target dev --push &>/dev/null
  # No earlier run of this benchmark has compiled with these flags.
  sed -i "s/^system = .*/&\nargs = [\"-DCMAKE_CXX_FLAGS=-DRUN=$$\", \"-DCMAKE_CUDA_FLAGS=-DRUN=$$\"]/" images/app.toml
  whole=$(once pipeline --event main)
  compile=$(compile_step)

  afresh "$1: a release tag" "the first pipeline" "$whole" pipeline --event main --release v1
  echo second >tests/data.txt
  afresh "$1: a suite's file" "the first pipeline" "$whole" pipeline --event main
  sed -i 's/^\[apt\]/&\ndev = ["gdb"]/' images/app.toml
  envgen lock 2>/dev/null
  afresh "$1: gdb in apt.dev" "the first pipeline" "$whole" pipeline --event main
  sh "$work/edit"
  for _ in 1 2 3; do
    afresh "$1: one file, build" "compiling all of it" "$compile" envgen build --target compiled --verbose
  done
  compare "$1: its compile step" "$(compile_step)" "compiling all of it" "$compile"
  afresh "$1: one file, a pull request" "the first pipeline" "$whole" pipeline --event pull-request

  # The first of these leaves all that does not change in the engine.
  for _ in 1 2; do
    sh "$work/edit"
    rm -rf envgen-out
    job=$(ENVGEN_LOG=debug once envgen ci build)
  done
  compile=$(compile_step)
  compare "$1: ci build, dev unchanged" "$job" "its compile step" "$compile" \
    "$(grep -oP 'compressed to \K\d+' "$work/log" | jq --slurp 'add / 1e5 | round / 10') MB compressed"
  unset ENVGEN_REGISTRY
}

bench-edit-small() { edit_loop small; }
bench-edit-gloo() { edit_loop gloo; }
bench-ci-small() { pipelines small; }
bench-ci-gloo() { pipelines gloo; }

bench-many-files() {
  local command
  project small
  python3 "$here/benches/files.py" 50000
  git add --all
  git -c user.name=bench -c user.email=bench@example.org -c gc.auto=0 commit --quiet --message=bench
  sh "$work/edit"
  # Neither program trusts the time of a file that has only just been written.
  sleep 3
  for command in plan 'plan --since HEAD'; do
    compare "$command, 50,000 files" "$(seconds "envgen $command" --runs 30)" "git status" "$(seconds 'git status' --runs 30)"
  done
}
