//! A key changes exactly when its stage's inputs do, on random graphs with random edits.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::ecosystem::deb::{Deb, Problem, SourceList};
use crate::manifest::catalog::Recipes;
use crate::types::document::Document;

const PACKAGES: usize = 5;

/// Gives each request one file of its own.
struct Archive;

impl PackageSource for Archive {
    fn debs(&mut self, _: SourceList<'_>, problem: &Problem<'_>) -> Result<Vec<Vec<Deb>>> {
        let deb = |name: &String| {
            let text = format!(
                "name = '{name}'\nversion = '1'\narch = 'all'\nsha256 = '{}'\nlocation = 'debian:x'\nsnapshot = '20260101T000000Z'",
                Digest::of(name)
            );
            toml::from_str(&text).unwrap()
        };
        Ok(vec![problem.requests.iter().map(deb).collect()])
    }
}

/// Each package is a row of switches, and each switch picks one of two texts for a part of its recipe.
type Row = Vec<bool>;

const CONSUMED: [[&str; 2]; 9] = [
    ["build.script = 'a'", "build.script = 'b'"],
    ["build.args = ['a', 'b']", "build.args = ['ab']"],
    ["build.defines.D = true", "build.defines.D = '1'"],
    ["", "check.script = ''"],
    ["options.x.default = 1", "options.x.default = 2"],
    ["", "apt.build = ['tool']"],
    ["", "apt.run = ['{{name}}-library']"],
    ["", "build.system = 'make'"],
    ["", "uses-gpu = true"],
];
const IGNORED: [[&str; 2]; 3] = [["", "description = 'x'"], ["", "# license"], ["", "options.x.description = 'x'"]];
const USES_GPU: usize = CONSUMED.len() - 1;
const VERSION: usize = CONSUMED.len();
const SOURCE: usize = VERSION + 1;
/// One switch for each later package.
const DEPENDS: usize = SOURCE + 1;
const EXPORTS: usize = DEPENDS + PACKAGES;
const URL: usize = EXPORTS + 1;
const COSMETIC: usize = URL + 1;
const SWITCHES: usize = COSMETIC + IGNORED.len();

/// The last row is the image's: its first switch picks the GPU architectures, and the next two things that no key has.
fn keys(rows: &[Row]) -> Vec<Digest> {
    let recipe = |index: usize| {
        let row = &rows[index];
        let pick = |switch: usize| usize::from(row[switch]);
        let mut lines: Vec<String> =
            CONSUMED.iter().enumerate().map(|(switch, texts)| texts[pick(switch)].to_owned()).collect();
        lines.extend(IGNORED.iter().enumerate().map(|(switch, texts)| texts[pick(COSMETIC + switch)].to_owned()));
        lines.extend(
            (index + 1..PACKAGES)
                .filter(|other| row[DEPENDS + other])
                .map(|other| format!("dependencies.p{other} = '*'")),
        );
        lines.push(format!("exports.env.P{index} = '{}'", pick(EXPORTS)));
        let source = format!("urls = ['debian:{}.tar'], sha256 = '{}'", pick(URL), Digest::of([u8::from(row[SOURCE])]));
        lines.push(format!("versions.{}.sources = [{{ {source} }}]", pick(VERSION)));
        (format!("p{index}"), lines.join("\n"))
    };
    let [gpu, driver, variant] = [0, 1, 2].map(|switch| usize::from(rows[PACKAGES][switch]));
    let mut text = format!("base = {{ distro = 'debian', suite = 'bookworm' }}\nvariants.v{variant} = {{}}\n");
    text += &format!("gpu = {{ architectures = ['8{gpu}'], driver = '53{driver}' }}\n");
    text.extend((0..PACKAGES).map(|index| format!("packages.p{index} = '*'\n")));
    let image = Image::parse("app".parse().unwrap(), &Document::new("app.toml", text.as_bytes()).unwrap()).unwrap();
    let derived = derive(
        &image,
        &Recipes((0..PACKAGES).map(recipe).collect()),
        &Lock::default(),
        &Upgrade::default(),
        &mut Archive,
    );
    derived.unwrap().lock.packages.values().map(|package| package.key).collect()
}

/// Everything that a package's stage consumes, spelled out.
fn inputs(rows: &[Row], index: usize) -> String {
    let row = &rows[index];
    let dependencies = (index + 1..PACKAGES).filter(|other| row[DEPENDS + other]);
    let dependencies: Vec<_> = dependencies.map(|other| (other, inputs(rows, other), rows[other][EXPORTS])).collect();
    format!("{:?} {:?} {dependencies:?}", &row[..DEPENDS], row[USES_GPU].then_some(rows[PACKAGES][0]))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_key_changes_exactly_when_its_inputs_do(
        before in vec(vec(any::<bool>(), SWITCHES), PACKAGES + 1),
        edits in vec((0..=PACKAGES, 0..SWITCHES), 1..4),
    ) {
        let mut after = before.clone();
        for (row, switch) in edits {
            after[row][if row == PACKAGES { switch % 3 } else { switch }] ^= true;
        }
        let (old, new) = (keys(&before), keys(&after));
        for index in 0..PACKAGES {
            prop_assert_eq!(old[index] == new[index], inputs(&before, index) == inputs(&after, index), "p{}", index);
        }
    }
}
