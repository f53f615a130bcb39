//! Patches as `diff` and git write them.

use crate::types::text::verbatim;

/// A line at which `patch` would pass over a change, and succeed.
pub struct Omission {
    pub line: usize,
    pub problem: &'static str,
    pub help: &'static str,
}

const WITH_BINARY: &str = "make the patch with `git diff --binary`";

/// How a tool's remark starts and what else it has, what that means, and what to do.
const REMARKS: [(&str, &str, &str, &str); 8] = [
    ("Binary files ", " differ", "it names a binary file without its bytes", WITH_BINARY),
    ("Binary file ", " has changed", "it names a binary file without its bytes", WITH_BINARY),
    ("Cannot display: ", "binary", "it names a binary file without its bytes", WITH_BINARY),
    ("Files ", " differ", "it names a file without its changes", WITH_BINARY),
    ("Symbolic links ", " differ", "it names a link without its target", WITH_BINARY),
    ("File ", " while file ", "it names a file that has become another kind", WITH_BINARY),
    (
        "Only in ",
        ": ",
        "it names a file that was added or removed, without its text",
        "make the patch with `diff -ruN`, or delete this line if the file does not matter",
    ),
    ("index ", " 160000", "it moves a submodule", "remove that part, and add the commit to `sources` with a `dest`"),
];

/// Whether it has bytes that only git can apply.
pub fn is_binary(patch: &[u8]) -> bool {
    patch.split(|byte| *byte == b'\n').any(|line| line == b"GIT binary patch")
}

/// How many old and new lines follow `@@ -1,2 +1,3 @@`.
fn hunk_size(line: &str) -> Option<(usize, usize)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let count = |range: &str| range.split_once(',').map_or(Some(1), |(_, count)| count.parse().ok());
    count(old).zip(count(new))
}

pub fn check(patch: &[u8]) -> Result<(), Omission> {
    let (mut old, mut new, mut follows_hunk, mut is_message) = (0_usize, 0_usize, false, false);
    for (index, line) in verbatim(patch).lines().enumerate() {
        let omission = |problem, help| Err(Omission { line: index + 1, problem, help });
        if old > 0 || new > 0 {
            old = old.saturating_sub((!line.starts_with(['+', '\\'])).into());
            new = new.saturating_sub((!line.starts_with(['-', '\\'])).into());
        } else if let Some(size) = hunk_size(line) {
            ((old, new), follows_hunk) = (size, true);
        } else if follows_hunk && line.starts_with(['+', '-']) && !line.starts_with("--") {
            return omission(
                "this change is past the end of its hunk",
                "correct the counts in the line with @@ above it, or make the patch again",
            );
        } else {
            follows_hunk &= line.starts_with([' ', '\\']);
            // A commit's message can say anything.
            is_message =
                line.starts_with("Subject: ") || is_message && !line.starts_with("---") && !line.starts_with("diff ");
            let is_backup = [".orig", ".rej", "~"].iter().any(|ending| line.ends_with(ending));
            let remark = REMARKS.iter().find(|(start, rest, ..)| line.starts_with(start) && line.contains(rest));
            if let Some((_, _, problem, help)) = remark.filter(|_| !is_message && !is_backup) {
                return omission(problem, help);
            }
        }
    }
    Ok(())
}
