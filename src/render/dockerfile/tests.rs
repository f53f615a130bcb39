//! A key changes exactly when its stage's text or inputs do, on random workspaces with random edits.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use regex::{Captures, Regex};

use super::*;
use crate::derivation;
use crate::lockfile::Lock;
use crate::manifest::catalog::Recipes;
use crate::manifest::image::Image;
use crate::resolve::{self, Invented, Upgrade};
use crate::types::document::Document;

const PACKAGES: usize = 4;

/// Each recipe is a row of switches, and so is the image. A switch picks one of two texts for a part of the file.
type Row = Vec<bool>;

/// What a package's own stage consumes.
const CONSUMED: [[&str; 2]; 12] = [
    ["", "uses-gpu = true"],
    ["build.script = 'a'", "build.script = 'b'"],
    ["build.args = ['a', 'b']", "build.args = ['ab']"],
    ["build.defines.D = '{{prefix}}'", "build.defines.D = '/opt/envgen/'"],
    ["", "check.script = ''"],
    ["options.x.default = 1", "options.x.default = 2"],
    ["", "apt.build = ['tool']"],
    ["", "apt.run = ['{{name}}-library']"],
    ["", "build.system = 'make'"],
    ["", "build.driver-stubs = true"],
    ["", "python.build = []"],
    ["versions.1 = {}", "versions.2 = {}"],
];
const NOT_CONSUMED: [[&str; 2]; 5] = [
    ["", "description = 'x'"],
    ["license = 'MIT'", "license = 'Zlib'"],
    ["", "options.x.description = 'x'"],
    ["", "runtime.keep = ['share']"],
    ["", "tests.own.run = 'a'"],
];
const SOURCE: usize = CONSUMED.len();
/// One switch for each later package.
const DEPENDS: usize = SOURCE + 1;
const EXPORTS: usize = DEPENDS + PACKAGES;
const URL: usize = EXPORTS + 1;
const OTHERS: usize = URL + 1;
const SWITCHES: usize = OTHERS + NOT_CONSUMED.len();

const IMAGE: [[&str; 2]; 15] = [
    ["gpu.architectures = ['80']", "gpu.architectures = ['A100', '90']"],
    ["gpu.driver = '535'", "gpu.driver = '550'"],
    ["variants.a = {}", "variants.b = {}"],
    ["", "env.A = '{{deps.p0.prefix}}'"],
    ["", "apt.dev = ['gdb']"],
    ["", "python = {}"],
    ["project.path = 'a'", "project.path = 'b'"],
    ["project.build.script = 'a'", "project.build.system = 'cmake'"],
    ["", "project.install = 'a'"],
    ["", "project.artifacts.smoke = 'a'"],
    ["", "runtime.env.A = 'a'"],
    ["tests.a.run = 'a'", "tests.a.run = \"a\\r\""],
    ["", "tests.a.paths = ['data']"],
    ["", "tests.a.sources = [{ urls = ['debian:data'] }]"],
    ["", "tests.a.gpu = true"],
];
/// Two more switches of the image's row: the project's files, and the mirror.
const TREE: usize = IMAGE.len();
const MIRROR: usize = TREE + 1;

fn picked(texts: &[[&str; 2]], switches: &[bool]) -> String {
    texts.iter().zip(switches).map(|(texts, switch)| format!("{}\n", texts[usize::from(*switch)])).collect()
}

fn recipe(index: usize, row: &Row) -> String {
    let mut text = picked(&CONSUMED, row) + &picked(&NOT_CONSUMED, &row[OTHERS..]);
    for other in (index + 1..PACKAGES).filter(|other| row[DEPENDS + other]) {
        text += &format!("dependencies.p{other} = '*'\n");
    }
    let digest = Digest::of([u8::from(row[SOURCE])]);
    text + &format!(
        "exports.env.P{index} = '{}'\nsources = [{{ urls = ['debian:{}.tar'], sha256 = '{digest}' }}]",
        row[EXPORTS], row[URL]
    )
}

/// The Dockerfile, and each of its stages' keys with whether that stage can be asked for. The last row is the image's.
fn render(rows: &[Row]) -> (String, BTreeMap<String, (Digest, bool)>) {
    let own = &rows[PACKAGES];
    let mut text = picked(&IMAGE, own) + "base = { distro = 'debian', suite = 'bookworm' }\n";
    text.extend((0..PACKAGES).map(|index| format!("packages.p{index} = '*'\n")));
    let image = Image::parse("app".parse().unwrap(), &Document::new("app.toml", text.as_bytes()).unwrap()).unwrap();
    let recipes = Recipes((0..PACKAGES).map(|index| (format!("p{index}"), recipe(index, &rows[index]))).collect());
    let locked = resolve::lock(&image, &recipes, &mut Lock::default(), &Upgrade::default(), &mut Invented).unwrap();

    let tree = Digest::of([u8::from(own[TREE])]);
    let trees = derivation::Trees { compile: tree, suites: [("a".parse().unwrap(), tree)].into() };
    let options = derivation::Options { trees: Some(&trees), ..Default::default() };
    let stages = Stages::derive(locked.variants().next().unwrap(), options).unwrap();
    let network = Network { mirrors: BTreeMap::new(), only_hosts: own[MIRROR].to_string() };
    let options = Options {
        image: &image.name,
        target: None,
        sources: Sources::Network(network),
        prebuilt: BTreeMap::new(),
        project: ProjectFiles::Exactly("project"),
        beside: None,
        jobs_with_cache: true,
    };
    let is_target = |id: StageId| stages.all().any(|stage| stages.id(stage) == id);
    let keys =
        needed(&stages, None, |_| false).into_iter().map(|id| (stages.graph[id].name.clone(), (id.key, is_target(id))));
    (dockerfile(&stages, &options).text, keys.collect())
}

/// A digest of each stage's text, in which the names of other stages stand for their digests. It is made from the
/// Dockerfile alone. With `blind`, the keys in that text do not count.
fn signatures(dockerfile: &str, tree: bool, blind: bool) -> BTreeMap<String, Digest> {
    thread_local! {
        static PATTERNS: [Regex; 3] = [
            Regex::new(r"(^FROM |[-,]from=)([a-z][\w.-]*)").unwrap(),
            Regex::new(r#"/opt/envgen/[0-9a-f]{16}|"[0-9a-f]{16}"\]|"key": "\w+""#).unwrap(),
            Regex::new(r"(?m)^[0-9a-f]{64}|^$").unwrap(),
        ];
    }
    let mut signatures: BTreeMap<String, Digest> = BTreeMap::new();
    PATTERNS.with(|[name, key, download]| {
        for stage in dockerfile.split("\nFROM ").skip(1) {
            let (head, body) = stage.split_once('\n').unwrap();
            let (parent, own) = head.split_once(" AS ").unwrap();
            // What follows the last blank line is the next stage's comment.
            let body =
                body.rsplit_once("\n\n#").filter(|(_, rest)| !rest.contains('\n')).map_or(body, |(body, _)| body);
            let mut text = format!("FROM {parent}\n{}", body.trim_end());
            if body.contains("[\"sh\", \"/fetch.sh\"]") {
                text = download.find_iter(body.trim_end()).map(|found| format!("{}\n", found.as_str())).collect();
            }
            // Of the stage that sorts the project's files, only those that are taken count.
            let text = text.replace("--from=project-files", &format!("--tree={tree}"));
            let by_digest = |found: &Captures<'_>| format!("{}{:?}", &found[1], signatures.get(&found[2]));
            let text = name.replace_all(&text, by_digest);
            let text = if blind { key.replace_all(&text, "") } else { text.clone() };
            signatures.insert(own.to_owned(), Digest::of(&*text));
        }
    });
    signatures
}

/// Everything that a package's stage consumes, spelled out from the switches.
fn inputs(rows: &[Row], index: usize) -> String {
    let row = &rows[index];
    let dependencies = (index + 1..PACKAGES).filter(|other| row[DEPENDS + other]);
    let dependencies: Vec<_> = dependencies.map(|other| (other, inputs(rows, other), rows[other][EXPORTS])).collect();
    format!("{:?} {:?} {dependencies:?}", &row[..DEPENDS], row[0].then_some(rows[PACKAGES][0]))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_key_changes_exactly_when_the_text_or_the_inputs_of_its_stage_do(
        before in vec(vec(any::<bool>(), SWITCHES), PACKAGES + 1),
        edits in vec((0..PACKAGES + 3, 0..SWITCHES), 1..3),
    ) {
        let mut after = before.clone();
        for (row, switch) in edits {
            after[row.min(PACKAGES)][if row < PACKAGES { switch } else { switch % (MIRROR + 1) }] ^= true;
        }
        let ((old_text, old), (new_text, new)) = (render(&before), render(&after));
        for blind in [false, true] {
            let a = signatures(&old_text, before[PACKAGES][TREE], blind);
            let b = signatures(&new_text, after[PACKAGES][TREE], blind);
            prop_assert!(a.keys().eq(old.keys()));
            // A stage of files can differ in nothing but a prefix, and then has the key of another package in it.
            for (stage, (key, _)) in old.iter().filter(|(_, (_, is_target))| *is_target || !blind) {
                if let Some((other, _)) = new.get(stage) {
                    prop_assert_eq!(key == other, a[stage] == b[stage], "{}, blind: {}", stage, blind);
                }
            }
        }
        for index in 0..PACKAGES {
            let stage = format!("pkg-p{index}");
            prop_assert_eq!(old[&stage] == new[&stage], inputs(&before, index) == inputs(&after, index), "{}", stage);
        }
    }
}
