//! A tiny conda-forge.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

use super::{Server, archive, sha256};

/// Stand-ins for what the built-in recipes and the toolchains ask for.
pub fn with_toolkits(packages: &str) -> String {
    let mut lines = String::new();
    for release in ["12.0", "12.1", "12.2", "12.3", "12.4", "12.5", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2"] {
        let own = format!("cuda-version {release}.*");
        lines += &format!("cuda-version {release}\ncuda-nvcc-tools {release}.1; {own}; libgcc\n");
        lines += &format!("cuda-nvcc-impl {release}.1; {own}; cuda-nvcc-tools\n");
        let tools = "cuda-driver-dev_SUBDIR cuda-cuobjdump cuda-nvdisasm cuda-nvml-dev cuda-nvtx-dev \
                     cuda-profiler-api cuda-sanitizer-api cuda-gdb";
        lines.extend(tools.split(' ').map(|name| format!("{name} {release}.1; {own}\n")));
        for name in
            "libcublas libcufft libcurand libcusolver libcusparse libnpp libnvjpeg cuda-nvrtc cuda-cupti".split(' ')
        {
            lines += &format!("{name} {release}.1; {own}\n{name}-dev {release}.1; {own}; {name} {release}.1\n");
        }
        // As on the real channel, this one allows the earlier releases of its series.
        let earlier = format!("cuda-version >={},<={release}", &release[..2]);
        lines += &format!("libnvjitlink {release}.1; {earlier}\n");
        lines += &format!("libnvjitlink-dev {release}.1; {earlier}; libnvjitlink {release}.1\n");
    }
    for (version, major) in [("9.10.2.21", 12), ("9.12.0.46", 13)] {
        lines += &format!("libcudnn {version}\nlibcudnn-dev {version}; libcudnn {version}; cuda-version {major}.*\n");
    }
    lines += "cutensor 2.6.0.4; cuda-version 12.*\nlibgcc 16.2.0\nlibstdcxx 16.2.0\nlibstdcxx 9.5.0\n";
    lines += "auditwheel 6.6.0\npatchelf 0.17.2\n";
    lines += "sysroot_SUBDIR 2.17\nsysroot_SUBDIR 2.28\nsysroot_SUBDIR 2.39\n";
    for (names, versions) in [
        ("gxx_impl_SUBDIR libgcc-devel_SUBDIR libstdcxx-devel_SUBDIR", "11.4.0 12.4.0 13.4.0 14.3.0 15.2.0"),
        ("clangxx", "19.1.7 21.1.8"),
        ("cmake", "3.28.4 3.31.8 4.1.0"),
        ("python", "3.11.9 3.12.5 3.13.1"),
    ] {
        for name in names.split(' ') {
            lines.extend(versions.split(' ').map(|version| format!("{name} {version}; libstdcxx\n")));
        }
    }
    lines + packages
}

/// One package a line: `name version; dependency; ...`. The files themselves are not served.
pub fn publish(server: &Server, packages: &str) {
    publish_with(server, packages, &[]);
}

/// `files` are those of some packages: a package's name, a path, and the content.
pub fn publish_with(server: &Server, packages: &str, files: &[(&str, &str, &[u8])]) {
    for subdir in ["linux-64", "linux-aarch64", "noarch"] {
        let mut records = serde_json::Map::new();
        for line in packages.replace("SUBDIR", subdir).lines().filter(|line| !line.is_empty() && subdir != "noarch") {
            let mut fields = line.split("; ");
            let (name, version) = fields.next().unwrap().split_once(' ').unwrap();
            let (stem, depends) = (format!("{name}-{version}-0"), Vec::from_iter(fields));
            let mut record = json!({
                "name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir, "depends": depends,
                "license": "MIT", "sha256": sha256(format!("{subdir}/{stem}")),
            });
            let own = Vec::from_iter(files.iter().filter(|file| file.0 == name).map(|&(_, path, bytes)| (path, bytes)));
            if !own.is_empty() {
                let file = package(&stem, &record, &own);
                record["sha256"] = sha256(&file).into();
                server.put(&format!("/conda-forge/{subdir}/{stem}.conda"), file);
            }
            records.insert(format!("{stem}.conda"), record);
        }
        let index = json!({ "info": { "subdir": subdir }, "packages": {}, "packages.conda": records }).to_string();
        server.put(&format!("/conda-forge/{subdir}/repodata.json.zst"), zstd::encode_all(index.as_bytes(), 1).unwrap());
    }
}

fn package(stem: &str, record: &Value, files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let index = record.to_string();
    for (part, files) in [("pkg", files), ("info", &[("info/index.json", index.as_bytes())][..])] {
        zip.start_file(format!("{part}-{stem}.tar.zst"), SimpleFileOptions::DEFAULT).unwrap();
        zip.write_all(&zstd::encode_all(&archive::tar(files)[..], 1).unwrap()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
