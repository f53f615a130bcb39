# shellcheck shell=bash
# Public projects, from `envgen init` to their kernels with at most one edit. These are checks of scripts/long-test.
: "${work:?}"

# adopt LOCATION SHA256 [TOP_FOLDERS]: replaces $work with that archive's files, and the image that `init` writes for them.
adopt() {
  local archive
  workspace "project = { sources = [{ urls = ['$1'], sha256 = '$2' }], build.script = 'true' }"
  envgen -C "$work" lock
  archive=$(envgen -C "$work" fetch)/$2
  rm -rf "$work"
  mkdir "$work"
  tar --extract --no-same-owner --file "$archive" --directory "$work" --strip-components "${3:-1}"
  envgen -C "$work" init
}

# edit SCRIPT: a project's one edit, by sed.
edit() {
  local before
  before=$(<"$work/images/app.toml")
  sed -i "$1" "$work/images/app.toml"
  [[ $before != "$(<"$work/images/app.toml")" ]] || die "the edit has changed nothing: $1"
}

for_one_card() { edit 's/^architectures = .*/architectures = ["H100"]/'; }

# Runs `test`, which warns unless the project has device code for exactly the image's cards.
passes() {
  envgen -C "$work" lock
  envgen -C "$work" test 2>&1 | tee "$work.log"
  expect "warnings of the device code" "$(grep -c 'warning: .*device code' "$work.log")" 0
}

# compiles COUNT: builds until so many CUDA files are compiled. make names a file when it starts on it, and runs two jobs.
compiles() {
  local build errors started=0
  envgen -C "$work" lock
  envgen -C "$work" build --target build --jobs 2 --verbose &>"$work.log" &
  build=$!
  while ((started < $1 + 2)) && kill -0 "$build" 2>/dev/null; do
    sleep 5
    started=$(grep -c 'Building CUDA object' "$work.log" || true)
  done
  errors=$(grep -E 'make.*Error [0-9]' "$work.log" || true)
  kill "$build" 2>/dev/null || die "the build has ended early: $(tail -n 40 "$work.log")"
  wait "$build" || true
  expect "jobs that have failed" "$errors" ""
  say "ok: at least $1 CUDA files were compiled"
}

# setuptools, with a build system of its own inside.
check-project-cupy() {
  adopt pypi:cupy/cupy-13.6.0.tar.gz 3cba30ae3dd32b5d5c6536e710cb98015227cd4ba83c46b3f1825a7ae55b6667
  for_one_card
  envgen -C "$work" lock
  # shellcheck disable=SC2016 # The container expands it. It stands in for the tests, which need a GPU.
  expect "architectures in CuPy's wheel" "$(in_image "$(envgen -C "$work" build --target build)" bash -c \
    'for file in /opt/python/lib/*/site-packages/cupy/cuda/{cub,thrust}.*.so; do cuobjdump --list-elf "$file"; done' |
    grep -oE 'sm_[0-9]+' | sort -u | xargs)" sm_90
}

# setuptools, with PyTorch's CUDAExtension.
check-project-spline-conv() {
  adopt pypi:torch-spline-conv/torch_spline_conv-1.2.2.tar.gz ed45a81da29f774665dbdd4709d7e534cdf16d2e7006dbd06957f35bd09661b2
  passes
}

# scikit-build-core. Its CMake file has a fixed list of ten architectures, as `init` says.
check-project-lightgbm() {
  adopt pypi:lightgbm/lightgbm-4.6.0.tar.gz cb1c59720eb569389c0ba74d14f52351b573af489f230032a1c9f314f8bab7fe
  edit "/^system = /a prepare = \"sed -i 's/{CUDA_ARCHS}/{CMAKE_CUDA_ARCHITECTURES}/' CMakeLists.txt\""
  passes
}

# A backend of its own.
check-project-xgboost() {
  adopt pypi:xgboost/xgboost-3.0.5.tar.gz 1a57a0d64a06b596992b664fe17dd1f9782138c6e35ad8fb6355e19a359fa50f
  for_one_card
  compiles 2
}

check-project-gloo() {
  adopt debian:pool/main/g/gloo/gloo_0.0~git20231202.5354032.orig.tar.xz \
    66d6fadb7b07cfcff08f74ae2acfab504e780d6b7536ee74d2011718cda25030 0
  passes
}

# FetchContent. The edit takes the same release of GoogleTest from Debian, so that the check needs no GitHub.
check-project-faiss() {
  adopt debian:pool/main/f/faiss/faiss_1.7.3.orig.tar.gz 3e4fac26d8c9e9008ecea4ae5fc414c658998fce4ba75835058b1a71d3516002
  edit 's|https://github.com/google/googletest/[^"]*|debian:pool/main/g/googletest/googletest_1.12.1.orig.tar.gz|'
  compiles 2
}
