#!/bin/sh
mkdir -p envgen-out
start=$(git rev-parse HEAD)
propose() {
  branch=$1 title=$2
  shift 2
  envgen update --all "$@" >envgen-out/report || return
  if git diff --quiet; then return; fi
  git -c user.name=envgen -c user.email=envgen@localhost commit --all --message "$title" || return
  git diff "$start" >envgen-out/update.patch
  last=$(git ls-remote origin "refs/heads/$branch" | cut -f 1)
  if [ -n "$last" ]; then
    git fetch origin "refs/heads/$branch" || return
    if [ "$(git log -1 --format=%ce "$last")" != envgen@localhost ]; then
      echo "error: somebody has committed to the branch $branch: merge it, and delete it" >&2
      return 1
    fi
  fi
  git push --force-with-lease="$branch:$last" origin "HEAD:refs/heads/$branch" || return
  if [ -n "${GITHUB_ACTIONS:-}" ]; then
    gh pr create --head "$branch" --title "$title" --body-file envgen-out/report ||
      gh pr edit "$branch" --body-file envgen-out/report
  fi
}
# Each is tried, whatever becomes of the others. The rest goes on top of the fixes, so that it merges after them.
failed=0
envgen fetch --all --check || failed=1
propose envgen/security "Take security fixes" --security || failed=1
propose envgen/update "Update the locks" || failed=1
exit "$failed"
