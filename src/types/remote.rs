//! Git repositories and their commits, by name.

use url::Url;

use crate::types::name::checked_string;

checked_string!(
    /// A repository's address. git can take it for nothing else, such as an option or a program to run.
    Remote,
    |text| {
        let invalid = || format!("{text:?} is not a git URL: start with https://, ssh://, git:// or file://");
        let text = text.trim_end_matches('/');
        let text = if text.starts_with('/') { format!("file://{text}") } else { text.to_owned() };
        if text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '#') {
            return Err(invalid());
        }
        let url = url(&text).filter(|url| ![url.username(), url.host_str().unwrap_or_default()].iter().any(|part| part.starts_with('-')));
        match url.ok_or_else(invalid)? {
            url if url.password().is_some() || url.scheme() != "ssh" && !url.username().is_empty() => {
                Err("credentials in a URL would end up in the lock: leave them to git's credential helper".into())
            }
            _ => Ok(text),
        }
    }
);

fn url(text: &str) -> Option<Url> {
    let url = match text.split_once(':')? {
        (login, path) if login.contains('@') && !login.contains('/') => Url::parse(&format!("ssh://{login}/{path}")),
        (_, rest) if rest.starts_with("//") => Url::parse(text),
        _ => return None,
    };
    url.ok().filter(|url| matches!(url.scheme(), "https" | "http" | "ssh" | "git" | "file"))
}

impl Remote {
    /// `None` for a repository on this machine.
    pub fn address(&self) -> Option<Url> {
        url(self).filter(|url| url.scheme() != "file")
    }

    pub fn name(&self) -> &str {
        self.rsplit(['/', ':']).next().unwrap_or_default().trim_end_matches(".git")
    }

    /// The repository that a URL in this one's `.gitmodules` means.
    pub fn submodule(&self, mut written: &str) -> Result<Self, String> {
        let mut parent = written.starts_with('.').then(|| format!("{self}/"));
        while let Some(root) = &mut parent
            && let Some((step @ ("." | ".."), rest)) = written.split_once('/')
        {
            if step == ".." {
                root.truncate(root[..root.len().saturating_sub(1)].rfind(['/', ':']).map_or(0, |at| at + 1));
            }
            written = rest;
        }
        let remote: Self = (parent.unwrap_or_default() + written).parse()?;
        if remote.address().is_none() && self.address().is_some() {
            return Err(format!("{remote} is on this machine, where a remote repository may not point"));
        }
        Ok(remote)
    }
}

/// What a git source takes of its repository.
#[derive(Clone, Copy)]
pub struct Extent {
    pub submodules: bool,
    /// Whether the files in Git LFS are needed.
    pub lfs: bool,
}

checked_string!(Commit, |text| match text.len() == 40 && text.bytes().all(|b| b.is_ascii_hexdigit()) {
    true => Ok(text.to_lowercase()),
    false => Err(format!("{text:?} is not a commit: expected 40 hex digits")),
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_is_a_remote() {
        for bad in [
            "",
            "a",
            "--upload-pack=x",
            "ext::sh",
            "ssh://-oProxyCommand=x/a",
            "https://token@example.org/a",
            "https://example.org/a b",
        ] {
            assert!(bad.parse::<Remote>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_submodule_is_relative_to_its_parent() {
        let find = |parent: &str, written: &str| {
            parent.parse::<Remote>().unwrap().submodule(written).map(|url| url.to_string())
        };
        assert_eq!(find("https://example.org/a/b.git/", "../c.git").unwrap(), "https://example.org/a/c.git");
        assert_eq!(find("git@example.org:a/b", "./../../x/y").unwrap(), "git@example.org:x/y");
        assert_eq!(find("/srv/a", "../b").unwrap(), "file:///srv/b");
        assert!(
            find("https://example.org/a", "/etc").is_err()
                && find("https://example.org/a", "../../../../../b").is_err()
        );
    }
}
