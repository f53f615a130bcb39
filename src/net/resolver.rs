//! Asks uv, or else pip, which versions meet some requirements on an image's Python.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use fs_err as fs;
use serde_json::Value;

use crate::ecosystem::python::{Interpreter, Requirements, project_of};
use crate::host::cache::variable;
use crate::host::process::Logged as _;
use crate::types::error::{Error, Result};
use crate::types::text::decode;

/// The newest glibc that uv has a platform for.
const UV_GLIBC: u64 = 40;

/// Each project with its version.
pub type Versions = BTreeMap<String, String>;

/// Why there are no versions, in the tool's own words.
pub enum Unresolved {
    /// A requirement is not one of PEP 508.
    Invalid(String),
    /// None fit together.
    Conflict(String),
    /// It could not find out, as when an index is down.
    Failure(String),
}

pub struct Resolver<'a> {
    pub interpreter: &'a Interpreter,
    pub requirements: &'a Requirements,
    /// The main one. It may hold a password, so it goes into no command line.
    pub index: &'a str,
    pub folder: &'a Path,
    pub cache: &'a Path,
}

impl Resolver<'_> {
    pub fn resolve(&self, pins: &Versions) -> Result<Result<Versions, Unresolved>> {
        let Requirements { requests, constraints, .. } = self.requirements;
        let pins = pins.iter().map(|(name, version)| format!("{name}=={version}"));
        fs::write(
            self.folder.join("requirements.txt"),
            requests.iter().map(|line| format!("{line}\n")).collect::<String>(),
        )?;
        fs::write(
            self.folder.join("constraints.txt"),
            constraints.iter().cloned().chain(pins).map(|line| line + "\n").collect::<String>(),
        )?;

        let (output, read): (_, fn(&str) -> Option<Versions>) = match self.uv().logged().output() {
            Err(error) if error.kind() == ErrorKind::NotFound => (self.pip().logged().output(), read_report),
            output => (output, read_pins),
        };
        let Output { status, stdout, stderr } = output.map_err(|error| no_tool().note(error.to_string()))?;
        if status.success()
            && let Some(versions) = read(&decode(&stdout))
        {
            return Ok(Ok(versions));
        }
        Ok(Err(read_complaint(status.code(), decode(&stderr).trim())?))
    }

    /// With none of this machine's settings but those for reaching the network.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            let is_network = ["CERT", "TIMEOUT", "PROXY", "RETRIES"].iter().any(|word| text.contains(word));
            if (text.starts_with("PIP_") || text.starts_with("UV_")) && !is_network {
                command.env_remove(name);
            }
        }
        command.current_dir(self.folder).stdin(Stdio::null()).env("NO_COLOR", "1");
        command
    }

    fn common(&self) -> Vec<String> {
        let python = format!("--python-version={}", self.interpreter.python);
        // Building a source archive would run its code, which can download what no digest covers.
        ["--quiet", "--only-binary=:all:", "--constraint=constraints.txt", &python].map(str::to_owned).into()
    }

    fn uv(&self) -> Command {
        let (mut command, Interpreter { glibc, .. }) = (self.command("uv"), self.interpreter);
        command.args([
            "pip",
            "compile",
            "requirements.txt",
            "--no-config",
            "--no-header",
            "--no-annotate",
            "--no-python-downloads",
        ]);
        command.arg("--index-strategy=first-index").args(self.common());
        command.args(self.requirements.extra_indexes.iter().map(|url| format!("--extra-index-url={url}")));
        command.arg(format!(
            "--python-platform={}-manylinux_2_{}",
            self.interpreter.machine(),
            glibc.number(1).min(UV_GLIBC)
        ));
        command.env("UV_INDEX_URL", self.index).env("UV_NATIVE_TLS", "1").env("UV_CACHE_DIR", self.cache.join("uv"));
        command
    }

    fn pip(&self) -> Command {
        let mut command = self.command("python3");
        command.args(["-c", include_str!("resolve.py"), &self.interpreter.markers().to_string()]);
        command.args([
            "install",
            "--dry-run",
            "--ignore-installed",
            "--report=-",
            "--target=unused",
            "--implementation=cp",
        ]);
        command
            .args(["--no-input", "--disable-pip-version-check", "--requirement=requirements.txt"])
            .args(self.common());
        command.args(self.interpreter.platform_tags().iter().map(|tag| format!("--platform={tag}")));
        // pip asks its main index first.
        let indexes = Vec::from_iter(self.requirements.extra_indexes.iter().map(String::as_str).chain([self.index]));
        command
            .env("PIP_CONFIG_FILE", "/dev/null")
            .env("PIP_INDEX_URL", indexes[0])
            .env("PIP_EXTRA_INDEX_URL", indexes[1..].join(" "))
            .env("PIP_CACHE_DIR", self.cache.join("pip"));
        command.envs(variable("SSL_CERT_FILE").map(|file| ("PIP_CERT", file)));
        command
    }
}

fn no_tool() -> Error {
    Error::failed("Python requirements need uv, or pip 22.2 or later").help("install uv")
}

/// Neither tool tells these cases apart by its exit status alone.
fn read_complaint(code: Option<i32>, stderr: &str) -> Result<Unresolved> {
    const NO_PIP: [&str; 2] = ["No module named 'pip", "no such option"];
    const INVALID: [&str; 4] = ["Couldn't parse", "Invalid requirement", "InvalidRequirement", "InvalidMarker"];
    if NO_PIP.iter().any(|words| stderr.contains(words)) {
        return Err(no_tool());
    }
    // pip crashes on some mistakes, and then only its last line is for users.
    let why = if stderr.contains("Traceback") { stderr.lines().last().unwrap_or_default() } else { stderr }.to_owned();
    Ok(match code {
        _ if INVALID.iter().any(|words| why.contains(words)) => Unresolved::Invalid(why),
        Some(1) => Unresolved::Conflict(why),
        _ => Unresolved::Failure(why),
    })
}

fn read_pins(text: &str) -> Option<Versions> {
    let pin = |line: &str| Some((project_of(line), line.split_once("==")?.1.split([' ', ';']).next()?.to_owned()));
    text.lines().filter(|line| !line.trim().is_empty()).map(pin).collect()
}

fn read_report(text: &str) -> Option<Versions> {
    let report: Value = serde_json::from_str(text).ok()?;
    let pin = |item: &Value| {
        Some((project_of(item["metadata"]["name"].as_str()?), item["metadata"]["version"].as_str()?.to_owned()))
    };
    report["install"].as_array()?.iter().map(pin).collect()
}
