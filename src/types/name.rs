//! Strings that are checked once, when they are read, and are then safe wherever envgen puts them.

/// Implements serde's and schemars's traits through `FromStr` and `Display`.
macro_rules! serde_as_string {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                <String as schemars::JsonSchema>::json_schema(generator)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_string;

/// Defines a string type whose values have passed `$check`.
macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(std::sync::Arc<str>);

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let check: fn(&str) -> Result<String, String> = $check;
                check(text).map(|text| Self(text.into()))
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        $crate::types::name::serde_as_string!($name);
    };
}
pub(crate) use checked_string;

checked_string!(
    /// The name of a recipe, image, variant, option or suite. It can be part of a path, a stage's name or a tag.
    Name,
    |text| {
        let valid = |text: &str| {
            let word = |word: &str| !word.is_empty() && word.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'));
            text.len() <= 64 && text.split(['-', '_', '.']).all(word)
        };
        let lower = text.to_lowercase();
        match (valid(text), valid(&lower)) {
            (true, _) => Ok(lower),
            (false, true) => Err(format!("names are in lower case: write `{lower}`, not `{text}`")),
            (false, false) => Err(format!(
                "{text:?} is not a name: use up to 64 lower-case letters and digits, joined by single `-`, `_` or `.`"
            )),
        }
    }
);

impl Name {
    /// The name as part of an environment variable: `libjpeg-turbo` is `LIBJPEG_TURBO`.
    pub fn shouted(&self) -> String {
        self.to_uppercase().replace(['-', '.'], "_")
    }
}

checked_string!(
    /// The name of an environment variable.
    Variable,
    |text| {
        let valid = text.starts_with(|c: char| !c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let own = ["PREFIX", "JOBS", "BUILD_DIR", "PKG_NAME", "PKG_VERSION", "PKG_FILES", "ENVGEN_INSTALL", "ENVGEN_OUTPUTS"];
        if !valid {
            Err(format!("{text:?} is not a variable: use letters, digits and `_`"))
        } else if own.contains(&text) || text.strip_prefix('_').is_some_and(|rest| rest.starts_with(char::is_lowercase)) {
            Err(format!("envgen's own scripts use the variable `{text}`: choose another name"))
        } else {
            Ok(text.to_owned())
        }
    }
);

checked_string!(
    /// A path or glob that stays inside the folder it is relative to. The folder itself is `.`.
    RelativePath,
    |text| {
        let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if text.starts_with('/') || parts.contains(&"..") {
            Err(format!("{text:?} leaves its folder: use a relative path without `..`"))
        } else if text.contains(char::is_control) {
            Err(format!("{text:?} has a control character: remove it"))
        } else {
            Ok(if parts.is_empty() { ".".to_owned() } else { parts.join("/") })
        }
    }
);

/// Docker and buildah do not agree on how these are escaped in the path of a `COPY`.
pub const UNCOPYABLE: [char; 8] = ['$', '"', '\'', '\\', '*', '?', '[', '<'];

impl RelativePath {
    pub fn join(&self, inner: &Self) -> Self {
        match (&**self, &**inner) {
            (".", _) => inner.clone(),
            (_, ".") => self.clone(),
            _ => Self(format!("{self}/{inner}").into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_leave_a_folder_or_a_line() {
        for bad in ["", "..", "a/b", "a b", "a\nb", "-a", "a--b", "é"] {
            assert!(bad.parse::<Name>().is_err(), "{bad:?}");
        }
        assert_eq!("libjpeg-turbo".parse::<Name>().unwrap().shouted(), "LIBJPEG_TURBO");
    }

    #[test]
    fn paths_are_normalised_and_stay_inside() {
        assert_eq!(&*"./a//b/".parse::<RelativePath>().unwrap(), "a/b");
        assert_eq!(&*"./".parse::<RelativePath>().unwrap(), ".");
        for bad in ["/etc", "a/../../b", "a\nb"] {
            assert!(bad.parse::<RelativePath>().is_err(), "{bad:?}");
        }
    }
}
