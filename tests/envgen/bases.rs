//! Base images and Ubuntu, against a mock registry and a mock archive.

use serde_json::json;

use crate::support::archive::{gzip, publish_at, tar, with_tools};
use crate::support::image::{DEBIAN, Repository, STATUS, debian, status};
use crate::support::{Fault, Server, Workspace, assert_has, differing, sha256};

const NAME: &str = "docker.io/nvidia/cuda:12";

/// On `nvidia/cuda:12`, with the mock as Docker Hub's mirror.
fn workspace(image: &str) -> Workspace {
    let mut workspace = Workspace::new("");
    workspace.env.insert("ENVGEN_MIRROR_DOCKER_HUB", workspace.server.url.clone());
    workspace.on_base("nvidia/cuda:12", image);
    workspace
}

fn hub(workspace: &Workspace) -> Repository<'_> {
    Repository(&workspace.server, "nvidia/cuda")
}

fn push(workspace: &Workspace, env: &[&str], layers: &[Vec<u8>]) -> String {
    hub(workspace).tag("12", &[hub(workspace).image("amd64", json!({ "Env": env }), layers)])
}

fn pin(workspace: &Workspace) -> toml::Value {
    workspace.lock()["bases"][NAME]["linux/amd64"].clone()
}

#[test]
fn what_is_installed_is_read_through_gzip_zstd_and_whiteouts() {
    let workspace = workspace("apt.dev = ['gdb', 'nasm']");
    let zstd = |files: &[(&str, &[u8])]| zstd::encode_all(&tar(files)[..], 1).unwrap();
    let removed = "Package: nasm\nStatus: deinstall ok config-files\nArchitecture: amd64\nVersion: 1\n";
    let installed = status("dpkg 1\nlibc6 1\ngdb 7") + removed;
    let mut layers = vec![
        gzip(&tar(&[DEBIAN, ("etc/os-release", b"ID=alpine\n"), (STATUS, status("perl 1").as_bytes())])),
        // An opaque folder hides the layers below, and not its own.
        zstd(&[(STATUS, installed.as_bytes()), ("var/lib/dpkg/.wh..wh..opq", b""), ("etc/.wh.os-release", b"")]),
    ];
    push(&workspace, &[], &layers);
    let pin = pin(&workspace);
    let names: Vec<_> = pin["debs"].as_table().unwrap().keys().map(|deb| deb.split(' ').next().unwrap()).collect();
    assert_eq!((names, pin["suite"].as_str()), (vec!["dpkg", "gdb", "libc6"], Some("bookworm")));
    let debs = workspace.debs();
    assert!(debs.get("nasm_1_all").is_some() && debs.get("gdb_1_all").is_none());
    assert_has(&workspace.ok("why gdb").stdout, &["the base image docker.io/nvidia/cuda:12 has it"]);
    assert_has(&workspace.ok("sbom").stdout, &["pkg:deb/debian/gdb@7"]);

    layers.push(zstd(&[("var/.wh.lib", b"")]));
    push(&workspace, &[], &layers);
    workspace.fails("update", 1).says(&["cannot be a base: it has no /var/lib/dpkg/status", "images/app.toml:3"]);
    push(&workspace, &[], &layers[..1]);
    workspace.fails("update", 1).says(&["it is alpine", "Debian or Ubuntu"]);
}

#[test]
fn a_moved_tag_moves_the_pin_only_on_update() {
    let workspace = workspace("packages.lib = '*'\nvariants = { a = {}, b = {}, c = {}, d = {}, e = {} }");
    workspace.recipe("lib", "");
    let arm = hub(&workspace).image("arm64", json!({}), &[debian("")]);
    let first = hub(&workspace).tag("12", &[arm, hub(&workspace).image("amd64", json!({}), &[debian("")])]);
    workspace.fails("render -V a", 1).says(&["is missing"]);
    let asked = || workspace.server.requests().iter().filter(|path| path.ends_with("/manifests/12")).count();
    assert_eq!((pin(&workspace)["index"].as_str(), asked()), (Some(&*first), 1));

    let second = push(&workspace, &[], &[debian("gdb 1")]);
    workspace.edit("images/app.toml", "packages", "platforms = ['linux/amd64', 'linux/arm64']\npackages");
    workspace.fails("lock --check", 1).says(&["does not pin the base image docker.io/nvidia/cuda (linux/arm64)"]);
    assert_eq!((workspace.lock()["bases"][NAME]["linux/arm64"]["index"].as_str(), asked()), (Some(&*first), 0));
    workspace.edit("images/app.toml", ", 'linux/arm64'", "").ok("lock");
    assert_has(&workspace.ok("update --debs").stdout, &[&format!("sha256:{first} -> sha256:{second}")]);
}

#[test]
fn a_deleted_tag_is_told_from_a_refusal_and_a_mirror_serves_the_same_digest() {
    let mut workspace = workspace("");
    for name in ["nvidia/cuda:10.2-cudnn7-devel-ubuntu18.04", "nvidia/cuda"] {
        workspace.on_base(name, "").fails("lock", 1).says(&["it is not found", "Vendors delete old ones"]);
    }
    workspace.server.spoil(&hub(&workspace).path("manifests", "latest"), [Fault::Status(401)]);
    workspace.fails("lock", 1).says(&["it cannot be read", "docker login"]);

    let layer = debian("");
    push(&workspace, &[], std::slice::from_ref(&layer));
    workspace.on_base("nvidia/cuda:12", "").ok("lock");
    workspace.ok("mirror out");
    workspace.server.remove(&hub(&workspace).path("blobs", &format!("sha256:{}", sha256(&layer))));
    workspace.fails("fetch --check", 1).says(&["gone: oci:docker.io/nvidia/cuda@sha256:", "1 of "]);
    std::fs::remove_dir_all(workspace.cache()).unwrap();
    workspace.fails("fetch", 1).says(&["vendors delete old images"]);
    workspace.ok("fetch --offline --mirror out");

    std::fs::remove_dir_all(workspace.cache()).unwrap();
    let other = Server::start();
    Repository(&other, "proxy/nvidia/cuda").image("amd64", json!({ "Env": [] }), &[layer]);
    workspace.env.insert("ENVGEN_MIRROR_DOCKER_HUB", format!("{}/proxy", other.url));
    workspace.ok("fetch");
}

#[test]
fn an_index_is_asked_for_by_all_four_types_and_searched_for_the_platform() {
    let workspace = workspace("");
    let image = |arch| hub(&workspace).image(arch, json!({}), &[debian("")]);
    let images = ["arm64", "unknown", "amd64"].map(image);
    hub(&workspace).tag("12", &images);
    let (tag, types) = (
        hub(&workspace).path("manifests", "12"),
        &["oci.image.index.v1", "oci.image.manifest.v1", "manifest.list.v2", "manifest.v2"],
    );
    workspace.server.spoil(&tag, [Fault::Demand(types)]);
    assert_eq!(format!("sha256:{}", pin(&workspace)["manifest"].as_str().unwrap()), images[2]["digest"]);

    hub(&workspace).tag("12", &["ppc64le", "unknown", "arm64"].map(image));
    workspace.fails("update", 1).says(&["not for linux/amd64, but for linux/ppc64le, linux/arm64\n"]);
    workspace
        .server
        .put(&tag, workspace.server.get(&hub(&workspace).path("manifests", images[0]["digest"].as_str().unwrap())));
    workspace.fails("update", 1).says(&["but for linux/arm64"]);
    workspace.server.put(&tag, r#"{"schemaVersion": 1, "fsLayers": []}"#);
    workspace.fails("update", 1).says(&["schema 1"]);
    hub(&workspace).tag("12", &[hub(&workspace).image("amd64", json!({ "OnBuild": ["RUN x"] }), &[debian("")])]);
    workspace.fails("update", 1).says(&["ONBUILD"]);

    hub(&workspace).tag("12", &images);
    workspace
        .server
        .spoil(&hub(&workspace).path("manifests", images[2]["digest"].as_str().unwrap()), [Fault::Lie(b"{}".into())]);
    workspace.fails("update", 1).says(&[&format!("found {}", sha256("{}"))]);
}

#[test]
fn no_credential_follows_a_redirect_or_goes_to_another_registry() {
    let (mut workspace, storage) = (workspace(""), Server::start());
    workspace.env.extend([
        ("ENVGEN_REGISTRY_USERNAME", "me".into()),
        ("ENVGEN_REGISTRY_PASSWORD", "for-the-own-registry".into()),
    ]);
    push(&workspace, &[], &[debian("")]);
    let challenge =
        format!(r#"WWW-Authenticate: Bearer realm="{}""#, workspace.server.put("/token?", r#"{"token": "T"}"#));
    workspace.server.spoil(&hub(&workspace).path("manifests", "12"), [Fault::Refusal(401, challenge)]);
    let blob = hub(&workspace).path("blobs", &format!("sha256:{}", sha256(debian(""))));
    let signed = format!("Location: {}", storage.put("/blob?signature=secret", debian("")));
    workspace.server.spoil(&blob, vec![Fault::Refusal(307, signed); 2]);

    let log = workspace.ok("lock --verbose").stderr;
    assert!(!(log + &workspace.read("lockfiles/app.lock")).contains("signature=secret"));
    assert_eq!(storage.requests(), ["/blob?signature=secret"; 2]);
    let requests = workspace.server.requests();
    assert!(requests.contains(&format!("{blob} Bearer T")) && !requests.concat().contains("Basic"), "{requests:?}");
}

#[test]
fn a_short_wait_is_honoured_and_a_long_one_fails_at_once() {
    let workspace = workspace("");
    push(&workspace, &[], &[debian("")]);
    let tag = hub(&workspace).path("manifests", "12");
    for wait in ["21600", "1746136938"] {
        workspace.server.spoil(&tag, [Fault::Refusal(429, format!("Retry-After: {wait}"))]);
        workspace.fails("lock", 1).says(&["429", "log in, or name a mirror"]);
        assert_eq!(workspace.server.requests(), [&*tag]);
    }
    workspace.server.spoil(&tag, [Fault::Refusal(429, "Retry-After: 1".into()), Fault::Status(429)]);
    workspace.ok("lock");
}

#[test]
fn a_base_that_is_newer_than_the_index_is_not_downgraded() {
    let workspace = workspace("");
    push(&workspace, &[], &[debian("libc6 2.36-9+deb12u10")]);
    let old = "libc6-dev 2.36-9+deb12u9; Depends: libc6 (= 2.36-9+deb12u9)";
    workspace.publish(
        "bookworm",
        &with_tools("").replace("libc6 1\n", "libc6 2.36-9+deb12u9\n").replace("libc6-dev 1; Depends: libc6", old),
    );
    workspace.fails("lock", 1).says(&[
        "libc6 2.36-9+deb12u10 is installed",
        "2.36-9+deb12u9",
        "at least as new as the base image",
    ]);
}

#[test]
fn a_base_with_nvcc_provides_cuda() {
    let workspace = workspace("packages = { cuda = '12', nccl = '*', cudnn = '*' }\ngpu.architectures = ['T4']");
    push(
        &workspace,
        &["CUDA_VERSION=12.6.3"],
        &[debian("cuda-nvcc-12-6 12.6.85-1\nlibcublas-dev-12-6 12.6.4.1-1\nlibnccl-dev 2.23.4-1+cuda12.6")],
    );
    assert_eq!(
        workspace.versions("default"),
        "cublas 12.6.4.1, cuda 12.6.3, cudnn 9.10.2.21, nccl 2.23.4, nvrtc 12.6.1, relink 1"
    );
    assert!(!workspace.stages("").contains_key("fetch-pkg-cuda"));
    assert_has(&workspace.stages("")["dev"], &["CUDA_HOME=\"/usr/local/cuda\""]);
    workspace.edit("images/app.toml", "'12'", "'13'").fails("lock", 1).says(&["the base image has cuda 12.6.3"]);
    workspace
        .edit("images/app.toml", "'13'", "'*'")
        .edit("images/app.toml", "T4", "120")
        .fails("lock", 1)
        .says(&["does not support sm_120"]);

    // A `runtime` image has the variable, and no compiler.
    push(&workspace, &["CUDA_VERSION=12.6.3"], &[debian("")]);
    workspace.edit("images/app.toml", "120", "T4").ok("update");
    assert!(workspace.stages("").contains_key("fetch-pkg-cuda"));
}

#[test]
fn a_base_must_start_with_the_images_driver() {
    let require = |cuda: &str, brands: &str| {
        let on = |brand| format!(" brand={brand},driver>=470,driver<471 brand={brand},driver>=535,driver<536");
        format!("NVIDIA_REQUIRE_CUDA=cuda>={cuda}{}", brands.split(' ').map(on).collect::<String>())
    };
    // As in NVIDIA's images: 12.4 makes its exceptions for every card, and 12.8 for no GeForce.
    let cuda_12_4 =
        require("12.4", "tesla unknown nvidia nvidiartx geforce geforcertx quadro quadrortx titan titanrtx");
    let cuda_12_8 =
        require("12.8", "unknown grid tesla nvidia quadro quadrortx nvidiartx vapps vpc vcs vws cloudgaming");
    let both_sides = [
        "driver 535, which is of CUDA 12.2",
        "requires cuda>=12.8",
        "nvidia/cuda:12",
        "nvidia, tesla, quadro\n",
        "to 570",
    ];
    for (variable, image, said) in [
        (&*cuda_12_8, "gpu.driver = '535'", &both_sides[..]),
        (&cuda_12_8, "gpu.driver = '570'", &[]),
        (&cuda_12_8, "", &[]),
        (&cuda_12_8, "gpu.driver = '535'\nenv.NVIDIA_DISABLE_REQUIRE = '1'", &[]),
        (&cuda_12_8, "gpu.driver = '535'\nenv.NVIDIA_REQUIRE_CUDA = 'cuda>=12.0'", &[]),
        (&cuda_12_4, "gpu.driver = '535.104'", &[]),
        (&cuda_12_4, "gpu.driver = '545'", &["would not start `dev` with driver 545", "to 550"]),
        ("CUDA_VERSION=12.8.1", "gpu.driver = '535'", &["its CUDA_VERSION requires cuda>=12.8"]),
        ("NVIDIA_REQUIRE_ARCH=arch>=8.0", "gpu = { driver = '535', architectures = ['T4'] }", &["requires arch>=8.0"]),
    ] {
        let workspace = workspace(image);
        push(&workspace, &[variable], &[debian("")]);
        if said.is_empty() {
            workspace.ok("lock")
        } else {
            workspace.fails("lock", 1).says(said)
        };
    }
}

#[test]
fn the_bases_search_paths_are_joined_and_its_layers_count() {
    let names: Vec<String> = (0..200).map(|index| format!("p{index}")).collect();
    let workspace = workspace(&names.iter().map(|name| format!("packages.{name} = '*'\n")).collect::<String>());
    for (index, name) in names.iter().enumerate() {
        workspace
            .recipe(name, &if index < 2 { format!("exports.env.LD_LIBRARY_PATH = '/{name}'") } else { String::new() });
    }
    push(&workspace, &["LD_LIBRARY_PATH=/base::", "PATH=/opt/conda/bin:/usr/bin"], &vec![debian(""); 20]);
    let stages = workspace.stages("");
    assert_has(&stages["dev"], &["LD_LIBRARY_PATH=\"/p1:/p0:/base\"", "/bin:/opt/conda/bin:/usr/bin:"]);
    assert!(stages["dev"].matches("COPY").count() + 20 <= 81);
    let copies: String = stages
        .iter()
        .filter(|(name, _)| *name == "dev" || name.starts_with("layer-"))
        .map(|(_, text)| &**text)
        .collect();
    assert!(names.iter().all(|name| copies.matches(&format!("--from=pkg-{name} ")).count() == 1));

    push(&workspace, &[], &vec![debian(""); 80]);
    workspace.fails("update", 1).says(&["it has 80 layers"]);
}

#[test]
fn another_name_for_the_same_image_rebuilds_nothing() {
    let workspace = workspace("packages.lib = '*'");
    push(workspace.recipe("lib", ""), &[], &[debian("")]);
    let before = workspace.stages("");
    workspace.on_base(&format!("{}/nvidia/cuda:12", workspace.server.host()), "packages.lib = '*'");
    assert_eq!(differing(&before, &workspace.stages("")), "");
    workspace.fails("render --format shell", 2).says(&["a script cannot install"]);
    workspace
        .edit("images/app.toml", "[base]", "[base]\nsuite = 'trixie'")
        .fails("lock", 2)
        .says(&["this image is Debian bookworm"]);
}

#[test]
fn ubuntu_is_a_distro_and_a_base_image() {
    let mut workspace = workspace("packages.cuda = '11'\nplatforms = ['linux/amd64']");
    for (root, variable) in [("/ubuntu", "ENVGEN_MIRROR_UBUNTU"), ("/ports", "ENVGEN_MIRROR_UBUNTU_PORTS")] {
        for (suite, packages) in
            [("noble", with_tools("")), ("noble-updates", String::new()), ("noble-security", "gcc 2".into())]
        {
            publish_at(&workspace.server, &workspace.key, root, suite, &packages, "");
        }
        workspace.env.insert(variable, format!("{}{root}", workspace.server.url));
    }
    push(
        &workspace,
        &[],
        &[gzip(&tar(&[("etc/os-release", b"ID=ubuntu\nVERSION_CODENAME=\"noble\"\n"), (STATUS, b"")]))],
    );
    // Its own GCC 13 is too new for this CUDA.
    assert_has(&workspace.stages("")["steps-pkg-cuda"], &["export GCC_VERSION=11\n"]);
    assert_has(&workspace.read("lockfiles/app.lock"), &["ubuntu:pool/gcc_2_all.deb"]);
    assert!(!workspace.server.requests().concat().contains("/debian/"));

    workspace.image("platforms = ['linux/arm64']").edit("images/app.toml", "debian", "ubuntu");
    workspace.fails("lock", 2).says(&["unknown Ubuntu suite `bookworm`", "jammy"]);
    let stages = workspace.edit("images/app.toml", "bookworm", "noble").stages("");
    assert_has(
        &stages["fetch-base"],
        &[
            "ubuntu-ports:pool/dpkg_1_all.deb @http://ports.ubuntu.com/ubuntu-ports @https://old-releases.ubuntu.com/ubuntu @https://snapshot.ubuntu.com/ubuntu/20260101T000000Z",
        ],
    );
    assert_has(&stages["fetch-unpacker"], &["debian:pool/zstd_1_all.deb"]);
    assert_has(&workspace.ok("table").stdout, &["ubuntu", "noble"]);
}
