//! The SBOM, before the scanners that read it. They contact nobody.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::archive::{gzip, publish_at, tar, with_tools};
use crate::support::image::{DEBIAN, Repository, STATUS, status};
use crate::support::{Workspace, assert_has, repository};

/// An empty workspace with the SBOM of `gpu-core`.
fn with_sbom(stage: &str) -> Workspace {
    let workspace = Workspace::new("");
    let mut sbom = workspace.command(&format!("sbom gpu-core --target {stage} -C"));
    let output = workspace.finish(sbom.arg(repository())).ok();
    assert_eq!(output.stderr, "");
    workspace.write("sbom.json", output.stdout);
    workspace
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
#[ignore = "needs Trivy"]
fn trivy_detects_debian_and_each_deb_with_its_source_package() {
    let lock: toml::Table =
        std::fs::read_to_string(repository().join("lockfiles/gpu-core.lock")).unwrap().parse().unwrap();
    for stage in ["dev", "runtime"] {
        let workspace = with_sbom(stage);
        let args = "sbom sbom.json --scanners license --list-all-pkgs --format json --cache-dir cache --offline-scan \
                    --skip-db-update --skip-java-db-update --skip-vex-repo-update --skip-version-check --disable-telemetry";
        let found = workspace.tool("trivy", &Vec::from_iter(args.split_whitespace())).ok().json();
        assert_eq!(found["Metadata"]["OS"], json!({ "Family": "debian", "Name": "12" }));

        let of_system = found["Results"].as_array().unwrap().iter().find(|result| result["Class"] == "os-pkgs");
        let packages = of_system.unwrap()["Packages"].as_array().unwrap();
        assert_eq!(packages.len(), workspace.read("sbom.json").matches(r#""purl": "pkg:deb/"#).count());
        for package in packages {
            let label = ["Name", "Version", "Arch"].map(|field| text(&package[field])).join(" ");
            let [name, version] = ["SrcName", "SrcVersion"].map(|field| text(&package[field]));
            let source = if version == package["Version"] { name.to_owned() } else { format!("{name} ({version})") };
            assert_eq!(lock["relations"][&label]["source"].as_str(), Some(&*source));
        }
        assert!(packages.iter().any(|package| package["Name"] == "libc6" && package["SrcName"] == "glibc"));
    }
}

#[test]
#[ignore = "needs Grype"]
fn grype_finds_what_is_planted_in_a_deb_and_in_a_recipe() {
    let workspace = with_sbom("runtime");
    workspace.tool("python3", &[repository().join("tests/fixtures/advisories/grype.py").to_str().unwrap(), "db"]).ok();
    let mut grype = Command::new("grype");
    grype.args(["sbom:sbom.json", "--output=json"]).current_dir(workspace.path("")).env("GRYPE_DB_CACHE_DIR", "db");
    for setting in ["DB_AUTO_UPDATE", "CHECK_FOR_APP_UPDATE", "DB_VALIDATE_BY_HASH_ON_START", "DB_VALIDATE_AGE"] {
        grype.env(format!("GRYPE_{setting}"), "false");
    }
    let found = workspace.finish(&mut grype).ok().json();
    let label =
        |found: &Value| format!("{} in {}", text(&found["vulnerability"]["id"]), text(&found["artifact"]["name"]));
    assert_eq!(
        Vec::from_iter(BTreeSet::from_iter(found["matches"].as_array().unwrap().iter().map(label))),
        ["PLANTED-GLIBC-OPEN in libc-bin", "PLANTED-GLIBC-OPEN in libc6", "PLANTED-OPENCV-OPEN in opencv"]
    );
}

#[test]
fn a_base_image_and_ubuntu_are_spelled_as_scanners_know_them() {
    let mut workspace = Workspace::new("");
    workspace.env.insert("ENVGEN_MIRROR_DOCKER_HUB", workspace.server.url.clone());
    workspace.env.insert("ENVGEN_MIRROR_UBUNTU", format!("{}/ubuntu", workspace.server.url));
    for suite in ["jammy", "jammy-updates", "jammy-security"] {
        publish_at(&workspace.server, &workspace.key, "/ubuntu", suite, &with_tools(""), "");
    }
    let installed = status("dpkg 1\nlibc6 1")
        + "Package: cc\nStatus: install ok installed\nArchitecture: amd64\nVersion: 4:12-3\nSource: defaults (1.203)\n";
    let files = [(DEBIAN.0, &b"ID=ubuntu\nVERSION_CODENAME=jammy\n"[..]), (STATUS, installed.as_bytes())];
    let hub = Repository(&workspace.server, "team/base");
    hub.tag("1", &[hub.image("amd64", json!({}), &[gzip(&tar(&files))])]);
    workspace.on_base("team/base:1", "").ok("lock");
    let url = "pkg:deb/ubuntu/cc@4:12-3?arch=amd64&distro=ubuntu-22.04&upstream=defaults%401.203";
    let sbom = workspace.ok("sbom").stdout;
    assert_has(&sbom, &[url, r#""version": "22.04""#]);

    // As the migration leaves it.
    workspace.edit("lockfiles/app.lock", r#"source = "defaults (1.203)""#, "");
    workspace.ok("sbom").says(&["does not name the source packages of cc"]);
    workspace.ok("update --recipes");
    assert_eq!(workspace.ok("sbom").stdout, sbom);
}

#[test]
fn a_cpe_gets_the_upstream_version_and_a_wrong_one_is_refused() {
    let workspace = Workspace::new("packages.lib = '*'");
    let keys = workspace.recipe("lib", "[versions.'1.2+ds']").keys("default");
    for cpe in ["cpe:2.3:a:team:lib", "cpe:2.3:a:team:lib:*:*:*:*:*:*:*:*"] {
        assert_eq!(workspace.recipe("lib", &format!("cpe = '{cpe}'\n[versions.'1.2+ds']")).keys("default"), keys);
        assert_eq!(workspace.ok("sbom").json()["components"][0]["cpe"], "cpe:2.3:a:team:lib:1.2:*:*:*:*:*:*:*");
    }
    for cpe in ["cpe:/a:team:lib", "cpe:2.3:a:team:lib:1.2", "cpe:2.3:a:*:lib", ""] {
        workspace.recipe("lib", &format!("cpe = '{cpe}'")).fails("sbom", 2).says(&["recipe.toml:1", "VENDOR:PRODUCT"]);
    }
}
