//! A tiny signed Debian archive, with a stand-in for each package that envgen itself asks for.

use std::io::Write;
use std::process::Command;

use flate2::write::GzEncoder;
use pgp::composed::{CleartextSignedMessage, KeyType, SecretKeyParamsBuilder, SignedPublicKey, SignedSecretKey};
use pgp::types::{KeyDetails, Password};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::{Server, Workspace, sha256};

const TOOLS: &str = "usr-is-merged busybox-static ca-certificates curl patch libstdc++6 g++ gcc libc6-dev make pkg-config \
                     cmake autoconf automake libtool bzip2 xz-utils zstd unzip zip g++-11 g++-12 g++-13 g++-14 nasm perl \
                     patchelf python3 zlib1g-dev libgtest-dev libgomp1 gdb git python3-dev meson ninja-build";

pub struct Key(SignedSecretKey);

impl Key {
    pub fn new(seed: u64) -> Self {
        let mut params = SecretKeyParamsBuilder::default();
        params.key_type(KeyType::Ed25519Legacy).can_sign(true).primary_user_id("Test archive".into());
        Self(params.build().unwrap().generate(StdRng::seed_from_u64(seed)).unwrap())
    }

    pub fn public(&self) -> String {
        SignedPublicKey::from(self.0.clone()).to_armored_string(Default::default()).unwrap()
    }

    pub fn fingerprint(&self) -> String {
        format!("{:X}", self.0.fingerprint())
    }

    pub fn sign(&self, text: &str) -> String {
        let message = CleartextSignedMessage::sign(StdRng::seed_from_u64(0), text, &*self.0, &Password::empty());
        message.unwrap().to_armored_string(Default::default()).unwrap()
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        builder.append_data(&mut header, path, *bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

/// dpkg can install it, and it then has one file, named after the package.
fn deb(name: &str, version: &str) -> Vec<u8> {
    let control =
        format!("Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\nDescription: none\n");
    let file = if name == "busybox-static" { "bin/busybox" } else { name };
    let mut builder = ar::Builder::new(Vec::new());
    for (member, bytes) in [
        ("debian-binary", b"2.0\n".to_vec()),
        ("control.tar.gz", gzip(&tar(&[("control", control.as_bytes())]))),
        ("data.tar.gz", gzip(&tar(&[(file, format!("{name} {version}").as_bytes())]))),
    ] {
        builder.append(&ar::Header::new(member.into(), bytes.len() as u64), &bytes[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

/// The base and the tools, and these packages.
pub fn with_tools(packages: &str) -> String {
    let tools: String = TOOLS.split_whitespace().map(|name| format!("{name} 1; Depends: libc6\n")).collect();
    format!("dpkg 1; Essential: yes; Pre-Depends: libc6\nlibc6 1\n{tools}{packages}")
}

/// Serves the files, and returns their index. One package a line: `name version; Field: value; ...`.
pub fn index(server: &Server, root: &str, folder: &str, packages: &str) -> String {
    let mut index = String::new();
    for line in packages.lines().filter(|line| !line.is_empty()) {
        let (head, fields) = line.split_once("; ").unwrap_or((line, "Section: misc"));
        let (name, version) = head.split_once(' ').unwrap();
        let (path, file) = (format!("{folder}/{name}_{version}_all.deb"), deb(name, version));
        index += &format!(
            "Package: {name}\nVersion: {version}\nArchitecture: all\nFilename: {path}\nSize: {}\nSHA256: {}\n",
            file.len(),
            sha256(&file)
        );
        index += &format!("{}\n\n", fields.replace("; ", "\n"));
        server.put(&format!("{root}/{}", path.trim_start_matches("./")), file);
    }
    index
}

/// As NVIDIA lays its repositories out. Returns its URL.
pub fn publish_flat(server: &Server, key: &Key, root: &str, packages: &str) -> String {
    let plain = index(server, root, ".", packages);
    let index = gzip(plain.as_bytes());
    let release = format!(
        "Origin: Vendor\nSHA256:\n {} {} Packages\n {} {} Packages.gz\n",
        sha256(&plain),
        plain.len(),
        sha256(&index),
        index.len()
    );
    server.put(&format!("{root}/Packages.gz"), index);
    server.put(&format!("{root}/InRelease"), key.sign(&release));
    format!("{}{root}", server.url)
}

/// `fields` go into the release file.
pub fn publish(server: &Server, key: &Key, suite: &str, packages: &str, fields: &str) {
    let root = if suite.ends_with("-security") { "/debian-security" } else { "/debian" };
    publish_at(server, key, root, suite, packages, fields);
}

pub fn publish_at(server: &Server, key: &Key, root: &str, suite: &str, packages: &str, fields: &str) {
    publish_index(server, key, root, suite, &index(server, root, "pool", packages), fields);
}

pub fn publish_index(server: &Server, key: &Key, root: &str, suite: &str, index: &str, fields: &str) {
    let (plain, index) = (index, gzip(index.as_bytes()));
    let mut release = format!("Codename: {suite}\nDate: Thu, 01 Jan 2026  0:00:00 UTC\n{fields}SHA256:\n");
    for folder in ["main/binary-amd64", "main/binary-arm64", "universe/binary-amd64", "universe/binary-arm64"] {
        release += &format!(" {} {} {folder}/Packages\n", sha256(plain), plain.len());
        release += &format!(" {} {} {folder}/Packages.gz\n", sha256(&index), index.len());
        server.put(&format!("{root}/dists/{suite}/{folder}/Packages.gz"), &index);
    }
    server.put(&format!("{root}/dists/{suite}/InRelease"), key.sign(&release));
}

/// The machine's apt, with nothing but these sources and installed packages.
pub struct Apt<'a>(&'a Workspace);

impl<'a> Apt<'a> {
    /// `None` unless it is Debian 12's. `sources` are lines of a sources.list, after their options.
    pub fn new(workspace: &'a Workspace, key: &str, sources: &[String], status: &str) -> Option<Self> {
        if !Command::new("apt-get").arg("--version").output().ok()?.stdout.starts_with(b"apt 2.6.") {
            return None;
        }
        let (root, key) = (workspace.path("apt"), workspace.path(key));
        let _ = std::fs::remove_dir_all(&root);
        let line = |source| format!("deb [arch=amd64 signed-by={}] {source}\n", key.display());
        let settings = "APT::Sandbox::User root; APT::Architecture amd64; Acquire::http::Proxy DIRECT;";
        workspace
            .write("apt/apt.conf", format!("Dir {root:?}; {settings}\n"))
            .write("apt/etc/apt/sources.list", sources.iter().map(line).collect::<String>())
            .write("apt/var/lib/dpkg/status", status)
            .write("apt/var/lib/apt/lists/partial/.keep", "")
            .write("apt/var/cache/apt/archives/partial/.keep", "");
        Some(Self(workspace))
    }

    pub fn get(&self, args: &str) -> super::Output {
        let mut command = Command::new("apt-get");
        self.0.finish(command.args(args.split_whitespace()).env("APT_CONFIG", self.0.path("apt/apt.conf")))
    }
}
