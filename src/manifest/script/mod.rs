//! Text for bash, in which no failure is lost.

mod errexit;
mod syntax;

use crate::types::name::checked_string;
use crate::types::text::normalise;

checked_string!(
    /// Text for `bash -euo pipefail`, with Unix line ends.
    Script,
    |text| {
        let mut text = normalise(text);
        if text.contains('\0') {
            return Err("bash cannot read a NUL character: remove it".into());
        }
        if !text.ends_with('\n') {
            text.push('\n');
        }
        if ["&&", "||", "!", "wait"].iter().any(|mark| text.contains(mark)) {
            errexit::check_list(&syntax::parse(&text)?, true)?;
        }
        Ok(text)
    }
);

impl Script {
    pub fn has_command(&self) -> bool {
        self.lines().map(str::trim_start).any(|line| !line.is_empty() && !line.starts_with('#'))
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    /// In each script `no` fails. bash is the judge of whether that is lost.
    fn passes(script: &str) -> bool {
        let script = format!("no() {{ return 1; }}\n{script}");
        Command::new("bash").args(["-euo", "pipefail", "-c", &script]).stdout(Stdio::null()).status().unwrap().success()
    }

    #[test]
    fn a_failure_that_bash_would_lose_is_refused() {
        for script in [
            "no && true\necho done",
            "no && true; echo done",
            "true && no \\\n  && true\n# note\necho done",
            "no && echo >/dev/null\ntrue",
            "no >/dev/null && echo | cat\ntrue",
            "no && echo 2>&1 | cat\ntrue",
            "no | cat && true\ntrue",
            "no || no && true\ntrue",
            "(no) && true\ntrue",
            "[[ -d / ]] && no && true\ntrue",
            "no <<EOF && true\ntext\nEOF\ntrue",
            "no && cat <<EOF\ntext\nEOF\ntrue",
            "for c in no true; do $c && true; done",
            "if true; then no && true; fi\ntrue",
            "if no; then :; elif true; then no && true; else :; fi\ntrue",
            "case a in a) no && true ;; b) ;; esac\ntrue",
            "{ no && true; }\ntrue",
            "(no && true; true)",
            "f() { no && true; true; }\nf",
            "a=(1 2); [[ $a =~ ^(1|2)$ ]]; echo \"$(case a in a) :;; esac)\" 2>&- <(:) || :\nno && true\ntrue",
            "(no; true) && true",
            "{ no; true; } || exit\ntrue",
            "no && true\necho \"status: $?\"",
            "no &\nwait",
            "for ((;;)); do break; done\nno && true\ntrue",
            "!\ttrue\ntrue",
            "! true\ntrue",
            "! echo | cat\ntrue",
        ] {
            assert!(passes(script) && script.parse::<Script>().is_err(), "{script}");
        }
    }

    #[test]
    fn a_failure_that_counts_is_left_alone() {
        for script in [
            "true\nno && true",
            "no && true # note\n\n# more",
            "no && true >/dev/null",
            "no && true || exit\ntrue",
            "no && cat <<EOF || exit\nEOF\ntrue",
            "(no && true)\ntrue",
            "x=$(no && true)\ntrue",
            "{ no && true; } | cat\ntrue",
            "f() { no && true; }\nf\ntrue",
            "if true; then no && true; else true && true; fi",
            "case a in a) no && true ;; b) true && true ;; esac",
            "no && true; status=$?\nexit $status",
            "no && true &\nwait $!",
            "no && true\nexit",
            "(true && no) || exit\ntrue",
            "! true || exit 1\ntrue",
            "true\n! true",
        ] {
            assert!(!passes(script) && script.parse::<Script>().is_ok(), "{script}");
        }
    }

    #[test]
    fn deep_nesting_is_refused_at_once() {
        for open in ["(", "$(", "${a:-", "{ ", "if ", "! ", "case a in a) "] {
            let script = format!("a && b\n{}", open.repeat(100_000));
            assert!(script.parse::<Script>().unwrap_err().contains("nests more than"), "{open}");
        }
    }

    #[test]
    fn guards_conditions_and_text_are_left_alone() {
        for script in [
            "[[ -f /no && -d /no ]] && no\ntrue",
            "[ -f /no ] && test -d / && no\ntrue",
            "[ -f /no ] || [ -d /no ] && no\ntrue",
            "command -v nothing >/dev/null && no\ntrue",
            "! command -v bash &>/dev/null && no\ntrue",
            "(( 1 > 2 )) && no\ntrue",
            "[ -d / ] || { echo missing && exit 1; }\ntrue",
            "LC_ALL=C test -d /no && no\n{ [ -d /no ] || [ -f /no ]; } && no\ntrue",
            "(no; no) || true\necho 99999999999>/dev/null && true",
            "for ((;;)); do break; done\nno || true",
            "if no && true; then :; elif ! no && true; then :; fi\ntrue",
            "while no && true; do :; done\nuntil ! no; do :; done\ntrue",
            "echo 'no && true' \"! no\" # no && true\ncat <<EOF\nno && true\nEOF\ntrue",
            "find /dev/null ! -name x\necho $((1 && 0))\ntrue",
        ] {
            assert!(passes(script) && script.parse::<Script>().is_ok(), "{script}");
        }
    }
}
