//! Feeds any bytes to each parser that envgen has written. None may panic, and what one accepts must read back.
//!
//! `scripts/fuzz` runs these under libFuzzer. The tests run them on `tests/fixtures/fuzz`, which holds the seeds and what
//! fuzzing has found, and on seeded mutations of those.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

use crate::build::engine::{Engine, log::Follower};
use crate::derivation::Stages;
use crate::ecosystem::abi_policy;
use crate::ecosystem::base_image;
use crate::ecosystem::deb::{self, Index, Part, Priority, Release, Root};
use crate::ecosystem::dockerignore::Dockerignore;
use crate::ecosystem::elf;
use crate::ecosystem::gitignore::{Gitignore, Place};
use crate::ecosystem::oci;
use crate::ecosystem::python::{Interpreter, Requirements};
use crate::host::mirrors;
use crate::lockfile::{Conflict, Lock};
use crate::manifest::catalog::Recipes;
use crate::manifest::image::Image;
use crate::manifest::spec;
use crate::net;
use crate::render::init;
use crate::resolve::{self, Invented, Upgrade};
use crate::types::condition;
use crate::types::digest;
use crate::types::document::Document;
use crate::types::location;
use crate::types::name;
use crate::types::platform::Platform;
use crate::types::remote::Remote;
use crate::types::template;
use crate::types::version;

type Target = (&'static str, fn(&[u8]));

const TARGETS: [Target; 8] = [
    ("values", |bytes| values(&String::from_utf8_lossy(bytes))),
    ("workspace", |bytes| workspace(&String::from_utf8_lossy(bytes))),
    ("lock", lock),
    ("packages", packages),
    ("requirements", requirements),
    ("remote", remote),
    ("local", |bytes| local(&String::from_utf8_lossy(bytes))),
    ("elf", |bytes| drop((elf::Elf::parse(bytes), elf::device_code(bytes)))),
];

fn reads_back<T: FromStr<Err = String> + Display>(text: &str) {
    if let Ok(written) = text.parse::<T>().map(|value| value.to_string()) {
        assert_eq!(written.parse::<T>().map(|value| value.to_string()), Ok(written), "from {text:?}");
    }
}

fn values(text: &str) {
    reads_back::<version::Version>(text);
    reads_back::<version::VersionReq>(text);
    reads_back::<condition::Condition>(text);
    reads_back::<template::Template>(text);
    reads_back::<location::Location>(text);
    reads_back::<location::Snapshot>(text);
    reads_back::<digest::Digest>(text);
    reads_back::<abi_policy::AbiPolicy>(text);
    reads_back::<spec::Size>(text);
    reads_back::<name::RelativePath>(text);
    reads_back::<crate::types::reference::Reference>(text);
    reads_back::<Remote>(text);
    let _ = (text.parse::<crate::types::namespace::Namespace>(), oci::Challenge::parse(text));
    if let Ok(request) = deb::normalise_request(text, Platform::Amd64) {
        assert_eq!(deb::normalise_request(&request, Platform::Amd64).as_ref(), Ok(&request), "from {text:?}");
    }
    let _ = text.split_once(' ').map(|(parent, child)| parent.parse::<Remote>().map(|parent| parent.submodule(child)));
}

/// An image, and after a line of dashes the recipe `lib`.
fn workspace(text: &str) {
    let (image, recipe) = text.split_once("\n---\n").unwrap_or((text, ""));
    let image =
        Document::new("app.toml", image.as_bytes()).and_then(|text| Image::parse("app".parse().unwrap(), &text));
    let recipes = Recipes([("lib".to_owned(), recipe.to_owned())].into());
    let locked = image
        .and_then(|image| resolve::lock(&image, &recipes, &mut Lock::default(), &Upgrade::default(), &mut Invented));
    if let Ok(locked) = locked {
        let written = Document::new("app.lock", locked.lock.to_string().as_bytes()).unwrap();
        assert!(Lock::parse(&written).unwrap() == locked.lock, "the lock does not read back");
        locked.variants().for_each(|variant| drop(Stages::derive(variant, Default::default())));
    }
}

fn lock(bytes: &[u8]) {
    let Ok(document) = Document::new("app.lock", bytes) else { return };
    let image =
        Document::new("app.toml", b"base = { distro = 'debian', suite = 'bookworm' }\npackages.lib = '*'").unwrap();
    let image = Image::parse("app".parse().unwrap(), &image).unwrap();
    let recipes = Recipes([("lib".to_owned(), "versions.1 = {}\nbuild.script = 'true'".to_owned())].into());
    let recovered = Conflict::find(&document, || None).and_then(|conflict| conflict.recover().ok());
    for mut lock in Lock::parse(&document).into_iter().chain(recovered) {
        lock.all_files();
        let _ = resolve::check(&image, &recipes, &mut lock);
    }
}

fn packages(bytes: &[u8]) {
    let platform = Platform::Amd64;
    let (Ok(text), Ok(installed)) = (deb::condense(bytes), deb::installed(bytes, platform)) else { return };
    let part = Part {
        root: Root::Url("https://example.org".into()),
        priority: Priority::Normal,
        is_security: false,
        condensed: text.into(),
    };
    let (index, cuda) = (Index::new(platform, vec![part]), deb::Flavour::find("+cuda12.4"));
    let (requests, newest) = (&BTreeSet::from(["a".to_owned()]), &BTreeSet::new());
    let _ = deb::solve(
        &index,
        &deb::Problem { platform, requests, installed: installed.iter().collect(), pinned: Vec::new(), newest, cuda },
    );
}

fn requirements(bytes: &[u8]) {
    let mut requirements = Requirements::default();
    if requirements.add_file(&"a/b.txt".parse().unwrap(), &|_| Ok(bytes.to_vec())).is_ok() {
        for request in &requirements.requests {
            assert_eq!(Requirements::default().add(request, false).as_ref(), Ok(request));
        }
    }
}

/// What servers send.
fn remote(bytes: &[u8]) {
    let (text, platform) = (String::from_utf8_lossy(bytes), Platform::Amd64);
    let _ =
        (Release::parse(&text), base_image::Listing::parse(bytes, platform), base_image::environment(bytes, platform));
    let links = net::pypi::links(&"https://example.org/a/".parse().unwrap(), &text);
    let interpreter = Interpreter { python: "3.11".parse().unwrap(), glibc: "2.36".parse().unwrap(), platform };
    interpreter.choose("1", links.iter().map(|link| link.name.as_str()));
}

/// What other tools and projects have written.
fn local(text: &str) {
    let _ = (mirrors::apt::one_line_entries(text), mirrors::apt::deb822_entries(text));
    let _ = Dockerignore::parse(text).map(|rules| rules.ignores("a/b.c"));
    let mut gitignore = Gitignore::default();
    gitignore.add(Place::Above("a/"), text);
    gitignore.correct(["a/b.c"].into_iter(), [("a/d", true, ["a/d/e".to_owned()].into_iter())].into_iter());
    for name in ["CMakeLists.txt", "meson.build", "Makefile", "setup.py", "pyproject.toml"] {
        let source = init::Source { files: &[name.to_owned()].into(), read: &|_| text.to_owned() };
        let checkout = init::Checkout { source, leftovers: BTreeSet::new(), has_git: true };
        let Ok(image) = init::image(checkout, &[]) else { continue };
        Image::parse("app".parse().unwrap(), &Document::new("app.toml", image.text.as_bytes()).unwrap()).unwrap();
    }
    for engine in [Engine::Docker, Engine::Buildah] {
        let mut follower = Follower::new(engine, &|_| {});
        text.lines().for_each(|line| follower.read(line));
        follower.failure();
    }
}

/// libFuzzer's entry. `ENVGEN_FUZZ` names the target.
///
/// # Safety
///
/// `data` must point to `size` bytes.
#[cfg(fuzzing)]
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
unsafe extern "C" fn test_one_input(data: *const u8, size: usize) -> i32 {
    let name = std::env::var("ENVGEN_FUZZ").unwrap();
    let (_, target) = TARGETS.iter().find(|(known, _)| *known == name).unwrap();
    target(unsafe { std::slice::from_raw_parts(data, size) });
    0
}

#[test]
fn no_parser_fails_on_the_corpus_or_near_it() {
    use rand::{Rng as _, SeedableRng as _};

    for (name, target) in TARGETS {
        for entry in std::fs::read_dir(format!("{}/tests/fixtures/fuzz/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            let (seed, mut random) =
                (std::fs::read(entry.unwrap().path()).unwrap(), rand::rngs::StdRng::seed_from_u64(1));
            target(&seed);
            for _ in 0..40 {
                let mut piece = || {
                    let start = random.gen_range(0..=seed.len());
                    start..seed.len().min(start + random.gen_range(0..8))
                };
                let mut bytes = seed.clone();
                bytes.splice(piece(), seed[piece()].iter().copied());
                target(&bytes);
            }
        }
    }
}
