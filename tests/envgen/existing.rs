//! Projects as teams have them, built for real: on a base image, with a vendor's repository, git and Python.

use std::collections::BTreeSet;
use std::io::Read as _;

use crate::checkouts::make_repositories;
use crate::support::archive::publish_index;
use crate::support::engine::{on_each_engine, ran, turn};
use crate::support::{Registry, Workspace, assert_has, repository, sha256};

on_each_engine!(
    an_image_on_a_base_image_is_reproducible_and_has_gzip_layers,
    pytest_loads_a_native_library_on_a_base_image
);

/// Debian's base, as somebody else would have changed it: with a user, an entry point and a broken apt source.
fn push_base(registry: &Registry) -> String {
    push_changed_base(registry, "true")
}

/// The script runs in it first.
pub fn push_changed_base(registry: &Registry, script: &str) -> String {
    let (workspace, name) = (Workspace::real(""), format!("{}/vendor/base:1", registry.host));
    workspace.ok("lock");
    let base = workspace.ok("build --engine docker --target base").stdout;
    let steps = "RUN rm -r /var/lib/envgen && mkdir -p /etc/apt/sources.list.d && echo broken >/etc/apt/sources.list.d/cuda.list\n\
                 ENV LD_LIBRARY_PATH=/vendor/lib PATH=/vendor/bin:$PATH\nUSER nobody\nENTRYPOINT [\"false\"]";
    workspace.write("Dockerfile", format!("FROM {base}RUN {script}\n{steps}"));
    workspace.sh(&format!(
        "docker build --quiet --network=none --tag {name} .; docker push --quiet {name}; docker rmi {name}"
    ));
    name
}

fn an_image_on_a_base_image_is_reproducible_and_has_gzip_layers(engine: &str) {
    let (registry, mut workspace) = (Registry::start(None), Workspace::real(""));
    workspace.on_base(&push_base(&registry), "tests.vendor.run = '[[ $PATH == */vendor/bin:* ]]'").ok("lock");
    workspace.env.extend([("ENVGEN_REGISTRY", registry.host.clone()), ("ENVGEN_ENGINE", engine.to_owned())]);
    let pushed = workspace.ok("build --target dev --push --json").json();
    assert_eq!(workspace.ok("build --target dev --no-cache --json").json()["digest"], pushed["digest"]);
    workspace.ok("test").says(&["Prebuilt dev", "1 passed"]);

    let manifest = registry.manifest(pushed["digest"].as_str().unwrap());
    let kinds: BTreeSet<_> =
        manifest["layers"].as_array().unwrap().iter().map(|layer| layer["mediaType"].as_str()).collect();
    assert_eq!(kinds, [Some("application/vnd.oci.image.layer.v1.tar+gzip")].into());
}

/// As NVIDIA's `devel` images have CUDA: in `.deb` packages, and known to the loader.
#[test]
#[ignore = "needs an engine"]
fn what_a_base_image_adds_is_bundled_and_the_smoke_test_lacks_it() {
    let _turn = turn("docker");
    let (registry, workspace) = (Registry::start(None), Workspace::real(""));
    let script = r"mkdir -p /deb/DEBIAN /deb/usr/local/sdk; cp -L /usr/lib/*/libtic.so.6 /deb/usr/local/sdk/libsdk.so; \
        printf 'Package: sdk\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >/deb/DEBIAN/control; \
        sed -i s/libtic.so.6/libsdk.so.6/g /deb/usr/local/sdk/libsdk.so; dpkg-deb --build /deb /sdk.deb; dpkg --install /sdk.deb; \
        echo /usr/local/sdk >/etc/ld.so.conf.d/sdk.conf; ldconfig";
    let image = r#"[project]
        path = 'src'
        build.script = 'gcc main.c -o $PREFIX/app -L/usr/local/sdk -Wl,--no-as-needed -lsdk'
        artifacts = { smoke = './app; [[ ! -e /usr/local/sdk && $LD_LIBRARY_PATH != */vendor* ]]; echo | awk 1' }"#;
    workspace.on_base(&push_changed_base(&registry, script), image).write("src/main.c", "int main() {}").ok("lock");
    workspace.ok("build --engine docker --output bundled");
    assert_eq!(workspace.sh("bundled/app; ls bundled/lib"), "libsdk.so.6");

    workspace
        .edit("images/app.toml", "{ smoke", "{ system = ['libsdk.*'], smoke")
        .ok("build --engine docker --output bare");
    assert!(!workspace.path("bare/lib").exists());
}

/// Made by dpkg-deb, apt-ftparchive and GnuPG. `aa` sorts first, and needs `bb` configured before it is unpacked.
fn publish_repository(workspace: &Workspace) -> String {
    workspace.sh(
        r#"mkdir -p repo gpg {aa,bb}/{DEBIAN,usr/include}; chmod 700 gpg; chmod 755 {aa,bb}/DEBIAN; export GNUPGHOME=$PWD/gpg
        for name in aa bb; do
          printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' $name >$name/DEBIAN/control
        done
        echo 'Pre-Depends: bb' >>aa/DEBIAN/control; echo '#define FACTOR 3' >aa/usr/include/vendor.h
        for name in aa bb; do SOURCE_DATE_EPOCH=1 dpkg-deb -Zxz --root-owner-group --build $name repo; done
        gpg --quiet --batch --passphrase '' --quick-generate-key Vendor rsa2048 sign; gpg --export >vendor.gpg
        cd repo; apt-ftparchive packages . | gzip >Packages.gz; apt-ftparchive release . >../Release; mv ../Release .
        gpg --armor --detach-sign --output Release.gpg Release; gpgconf --kill all"#,
    );
    workspace.server.put_folder("/repo", &workspace.path("repo"))
}

/// Over git's plain HTTP, which a fetch stage can reach too.
fn publish_git(workspace: &Workspace) -> String {
    make_repositories(workspace);
    for name in ["top", "sub", "deep"] {
        workspace.sh(&format!("git -C git/{name} update-server-info"));
        workspace.server.put_folder(&format!("/git/{name}"), &workspace.path(&format!("git/{name}/.git")));
        let refs = format!("/git/{name}/info/refs");
        workspace.server.put(&format!("{refs}?service=git-upload-pack"), workspace.server.get(&refs));
    }
    format!("{}/git/top", workspace.server.url)
}

fn pytest_loads_a_native_library_on_a_base_image(engine: &str) {
    let (workspace, registry) = (Workspace::real(""), Registry::start(None));
    let source = repository().join("tests/fixtures/pytest");
    workspace.sh(&format!("cp -r '{}'/. .", source.display()));
    // Docker makes the base out of turn: waiting would leave buildah idle, and no test looks for the base in a log.
    workspace.edit("images/app.toml", "BASE", &push_base(&registry));
    workspace.edit("images/app.toml", "REPOSITORY", &publish_repository(&workspace));
    workspace.edit("recipes/words/recipe.toml", "GIT", &publish_git(&workspace));
    workspace.ok("lock");
    workspace.ok(&format!("test --engine {engine}")).says(&["3 passed", "1 passed, 0 failed"]);
    if engine != "docker" {
        return;
    }

    workspace.write("requirements.txt", workspace.read("requirements.txt") + "six\n").ok("lock");
    assert_eq!(ran(&workspace.ok("test --verbose --engine docker")), "project");
    workspace.ok("build --engine docker --output out");
    assert_has(&workspace.sh("python3 -m zipfile --list out/wheels/scale-1-*.whl"), &["scale/libscale.so"]);

    // Without envgen, the fetch stages make the same archives of the commits.
    workspace.write("Dockerfile", workspace.ok("render").stdout);
    workspace.write("seed", workspace.ok("render --sources=context").stdout);
    let cache = workspace.ok("fetch").stdout;
    workspace.sh(&format!(
        "docker build --quiet --file seed --target seed --tag localhost/envgen/seed --build-context envgen-cache={} .
        docker build --network=host --build-arg SEED=localhost/envgen/seed ${{SSL_CERT_FILE:+--secret id=ca,src=$SSL_CERT_FILE}} \
          --target pkg-words --output type=cacheonly .",
        cache.trim()
    ));
}

/// Ubuntu's own archive is not at hand. This one has Debian's base under Ubuntu's names, compressed as Ubuntu does it.
#[test]
#[ignore = "needs an engine"]
fn a_base_of_zstd_packages_bootstraps() {
    let _turn = turn("docker");
    let mut workspace = Workspace::real("");
    let (lock, cache) = (workspace.lock(), workspace.ok("fetch").stdout);
    let base = lock["deb-sets"].as_table().unwrap().values().find(|set| set.get("parent").is_none()).unwrap();
    let mut index = String::new();
    for (id, deb) in lock["debs"].as_table().unwrap() {
        let mut bytes = std::fs::read(format!("{}/{}", cache.trim(), deb["sha256"].as_str().unwrap())).unwrap();
        let [name, version, arch] = id.split(' ').collect::<Vec<_>>()[..] else { panic!("{id}") };
        let is_base = base["waves"].to_string().contains(&format!("\"{name}\""));
        if is_base {
            bytes = with_zstd(&bytes);
        }
        index += &format!(
            "Package: {name}\nVersion: {version}\nArchitecture: {arch}\nFilename: pool/{name}.deb\nSHA256: {}\nEssential: {}\n",
            sha256(&bytes),
            if is_base { "yes" } else { "no" }
        );
        for (key, value) in lock["relations"].get(id).and_then(toml::Value::as_table).into_iter().flatten() {
            index += &format!("{key}: {}\n", value.as_str().unwrap());
        }
        index += "\n";
        workspace.server.put(&format!("/ubuntu/pool/{name}.deb"), bytes);
    }
    for (suite, index) in [("jammy", &*index), ("jammy-updates", ""), ("jammy-security", "")] {
        publish_index(&workspace.server, &workspace.key, "/ubuntu", suite, index, "");
    }
    workspace.env.insert("ENVGEN_MIRROR_UBUNTU", format!("{}/ubuntu", workspace.server.url));
    workspace
        .write("a.asc", workspace.key.public())
        .write("b.asc", std::fs::read(repository().join("src/ecosystem/deb/keys/debian.asc")).unwrap());
    workspace
        .write("images/app.toml", "base = { distro = 'ubuntu', suite = 'jammy', keys = ['a.asc', 'b.asc'] }")
        .ok("lock");
    assert_eq!(
        workspace.inside("base", "dpkg --audit; test ! -e /zstd; dpkg-query --show --showformat '${Status}' bash"),
        "install ok installed"
    );
}

fn with_zstd(deb: &[u8]) -> Vec<u8> {
    let (mut members, mut builder) = (ar::Archive::new(deb), ar::Builder::new(Vec::new()));
    while let Some(member) = members.next_entry() {
        let (mut member, mut bytes) = (member.unwrap(), Vec::new());
        let mut name = String::from_utf8(member.header().identifier().to_vec()).unwrap();
        member.read_to_end(&mut bytes).unwrap();
        if name.ends_with(".xz") {
            (name, bytes) =
                (name.replace(".xz", ".zst"), zstd::encode_all(liblzma::read::XzDecoder::new(&bytes[..]), 1).unwrap());
        }
        builder.append(&ar::Header::new(name.into(), bytes.len() as u64), &bytes[..]).unwrap();
    }
    builder.into_inner().unwrap()
}
