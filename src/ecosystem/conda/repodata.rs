//! Reads `repodata.json` as a stream: conda-forge's has hundreds of megabytes.

use std::fmt;
use std::io::{self, BufRead};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::{Package, Record};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: String,
    version: String,
    sha256: Option<String>,
    license: Option<String>,
    depends: Vec<String>,
    constrains: Option<Vec<String>>,
    build_number: u64,
    timestamp: Option<i64>,
    /// A string or a list.
    track_features: Value,
}

impl Entry {
    /// `None` for a file that cannot be pinned.
    fn record(self, subdir: &str, file: &str) -> Option<Record> {
        let is_plain = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-+!".contains(&b));
        if !is_plain(file) || !file.starts_with(&format!("{}-{}-", self.name, self.version)) {
            return None;
        }
        Some(Record {
            package: Package {
                name: self.name,
                version: self.version,
                location: format!("conda-forge:{subdir}/{file}").parse().ok()?,
                sha256: self.sha256?.parse().ok()?,
                license: self.license.unwrap_or_default(),
                depends: self.depends,
                constrains: self.constrains.unwrap_or_default(),
            },
            build_number: self.build_number,
            timestamp: self.timestamp.unwrap_or_default(),
            has_features: !self.track_features.is_null()
                && self.track_features != ""
                && self.track_features != Value::Array(Vec::new()),
        })
    }
}

/// The document, or one of its tables of files.
struct Table<'a> {
    subdir: &'a str,
    has_files: bool,
    each: &'a mut dyn FnMut(Record) -> io::Result<()>,
}

impl<'de> DeserializeSeed<'de> for Table<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Table<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if self.has_files {
                let record = map.next_value::<Entry>()?.record(self.subdir, &key);
                record.map_or(Ok(()), &mut *self.each).map_err(de::Error::custom)?;
            } else if matches!(&*key, "packages" | "packages.conda") {
                map.next_value_seed(Table { subdir: self.subdir, has_files: true, each: self.each })?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

pub fn read_repodata(
    json: impl BufRead,
    subdir: &str,
    each: &mut dyn FnMut(Record) -> io::Result<()>,
) -> io::Result<()> {
    let mut deserializer = serde_json::Deserializer::from_reader(json);
    Table { subdir, has_files: false, each }.deserialize(&mut deserializer)?;
    Ok(deserializer.end()?)
}
