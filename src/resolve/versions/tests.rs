//! Compares the search with brute force, on small random catalogs.

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::manifest::catalog::{Catalog, Recipes};
use crate::manifest::image::Image;
use crate::types::document::Document;
use crate::types::platform::Platform;

/// Packages are `p0` to `p4`, with versions 1 to 3 and an option `x`. Each depends only on later ones.
const PACKAGES: usize = 5;
const VERSIONS: u8 = 3;
/// Stands for the virtual name that the last two packages provide.
const VIRTUAL: usize = PACKAGES;
const PROVIDERS: [usize; 2] = [PACKAGES - 2, PACKAGES - 1];

#[derive(Clone, Copy, Debug)]
enum Word {
    OwnOption,
    Present(usize),
    AtLeast(usize, u8),
}

/// A word, and the value that it must have.
type When = (Word, bool);

#[derive(Clone, Debug)]
struct Want {
    range: (u8, u8),
    x: Option<bool>,
    when: Option<When>,
}

#[derive(Clone, Debug)]
struct Spec {
    wants: BTreeMap<usize, Want>,
    conflict: Option<When>,
}

#[derive(Clone, Debug)]
struct Model {
    roots: BTreeMap<usize, Want>,
    packages: Vec<Vec<Spec>>,
}

/// The version and option of each package that is present.
type Solution = BTreeMap<usize, (u8, bool)>;

/// Looks only at the first `visible` packages.
fn when(visible: usize) -> impl Strategy<Value = When> {
    let word = (0..=visible, 0..=VERSIONS).prop_map(move |(package, version)| match (package == visible, version) {
        (true, _) => Word::OwnOption,
        (false, 0 | 1) => Word::Present(package),
        (false, _) => Word::AtLeast(package, version),
    });
    (word, any::<bool>())
}

fn wants(
    targets: Vec<usize>,
    when: impl Strategy<Value = Option<When>>,
    most: usize,
) -> impl Strategy<Value = BTreeMap<usize, Want>> {
    let range = prop_oneof![Just((1, VERSIONS)), (1..=VERSIONS, 1..=VERSIONS).prop_map(|(a, b)| (a.min(b), a.max(b)))];
    let want =
        (range, option::weighted(0.25, any::<bool>()), when).prop_map(|(range, x, when)| Want { range, x, when });
    let most = most.min(targets.len());
    btree_map(proptest::sample::select([targets, vec![VIRTUAL; usize::from(most == 0)]].concat()), want, 0..=most)
}

fn model() -> impl Strategy<Value = Model> {
    let package = |index: usize| {
        let targets = (index + 1..PACKAGES).chain((index < PROVIDERS[0]).then_some(VIRTUAL)).collect();
        let spec = (wants(targets, option::weighted(0.4, when(index)), 2), option::weighted(0.15, when(PACKAGES)));
        vec(spec.prop_map(|(wants, conflict)| Spec { wants, conflict }), usize::from(VERSIONS))
    };
    let packages: Vec<_> = (0..PACKAGES).map(package).collect();
    (wants((0..=VIRTUAL).collect(), Just(None), 4), packages).prop_map(|(roots, packages)| Model { roots, packages })
}

fn name(index: usize) -> String {
    if index == VIRTUAL { "virtual".to_owned() } else { format!("p{index}") }
}

fn when_text((word, value): When) -> String {
    let word = match word {
        Word::OwnOption => "x".to_owned(),
        Word::Present(package) => name(package),
        Word::AtLeast(package, version) => format!("{} >= {version}", name(package)),
    };
    format!("when = \"{}{word}\"", if value { "" } else { "not " })
}

fn wants_text(table: &str, wants: &BTreeMap<usize, Want>) -> String {
    let line = |(target, Want { range: (low, high), x, when }): (&usize, &Want)| {
        let fields = [
            Some(format!("version = \">={low}, <={high}\"")),
            x.map(|x| format!("options.x = {x}")),
            when.map(when_text),
        ];
        format!("{table}.{} = {{ {} }}\n", name(*target), fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
    };
    wants.iter().map(line).collect()
}

fn solve(recipes: Recipes, packages: &str, preferences: &Preferences) -> Result<Nodes> {
    let text = format!("base = {{ distro = 'debian', suite = 'bookworm' }}\n{packages}");
    let image = Image::parse("app".parse().unwrap(), &Document::new("app.toml", text.as_bytes())?)?;
    let ((name, variant), catalog) = (image.variant(None)?, Catalog::new(&recipes, BTreeMap::new()));
    Ok(resolve(&Target::new(name, variant, Platform::Amd64, &catalog, &Default::default())?, preferences)?.nodes)
}

impl Model {
    /// What these choices give, if that breaks no rule.
    fn evaluate(&self, versions: &[u8], provider: usize) -> Option<Solution> {
        let holds = |(word, value): When, own: usize, solution: &Solution| match word {
            Word::OwnOption => solution[&own].1 == value,
            Word::Present(package) => solution.contains_key(&package) == value,
            Word::AtLeast(package, least) => {
                solution.get(&package).is_some_and(|(version, _)| *version >= least) == value
            }
        };
        let spec = |package: usize| &self.packages[package][usize::from(versions[package]) - 1];
        let mut solution = Solution::new();
        let mut wants: Vec<(&usize, &Want)> = self.roots.iter().collect();
        for (package, &version) in versions.iter().enumerate() {
            let mine =
                wants.iter().filter(|(target, _)| **target == package || (**target == VIRTUAL && package == provider));
            let mine: Vec<&Want> = mine.map(|(_, want)| *want).collect();
            let values: BTreeSet<bool> = mine.iter().filter_map(|want| want.x).collect();
            if values.len() > 1 || mine.iter().any(|want| !(want.range.0..=want.range.1).contains(&version)) {
                return None;
            }
            if !mine.is_empty() {
                solution.insert(package, (version, values.contains(&true)));
                wants.extend(
                    spec(package)
                        .wants
                        .iter()
                        .filter(|(_, want)| want.when.is_none_or(|when| holds(when, package, &solution))),
                );
            }
        }
        let clash = |package: &usize| spec(*package).conflict.is_some_and(|when| holds(when, *package, &solution));
        (!solution.keys().any(clash)).then_some(solution)
    }

    fn brute_force(&self) -> BTreeSet<Solution> {
        let base = usize::from(VERSIONS);
        let versions = |code: usize| {
            (0..PACKAGES).map(|index| (code / base.pow(index as u32) % base) as u8 + 1).collect::<Vec<u8>>()
        };
        let all = (0..base.pow(PACKAGES as u32))
            .flat_map(|code| PROVIDERS.map(|provider| self.evaluate(&versions(code), provider)));
        all.flatten().collect()
    }

    fn search(&self, preferences: &Preferences) -> Result<Solution> {
        let recipe = |(index, specs): (usize, &Vec<Spec>)| {
            let provides = if PROVIDERS.contains(&index) { "provides = ['virtual']\n" } else { "" };
            let mut text = format!("{provides}options.x.default = false\nbuild.script = ''\n");
            for (version, spec) in (1..).zip(specs) {
                text += &format!("[versions.{version}]\n{}", wants_text("dependencies", &spec.wants));
                text.extend(
                    spec.conflict.map(|when| format!("conflicts = [{{ {}, reason = 'no' }}]\n", when_text(when))),
                );
            }
            (name(index), text)
        };
        let recipes = Recipes(self.packages.iter().enumerate().map(recipe).collect());
        let nodes = solve(recipes, &wants_text("packages", &self.roots), preferences)?;
        let entry = |(name, node): (&Name, &Node)| {
            (
                name[1..].parse().unwrap(),
                (node.version.to_string().parse().unwrap(), node.options["x"] == Scalar::Bool(true)),
            )
        };
        Ok(nodes.iter().map(entry).collect())
    }
}

fn pins(solution: &Solution) -> Preferences {
    let pin = |(package, (version, _)): (&usize, &(u8, bool))| {
        (name(*package).parse().unwrap(), version.to_string().parse().unwrap())
    };
    Preferences { pinned: solution.iter().map(pin).collect(), ..Preferences::default() }
}

#[test]
fn a_condition_on_a_package_of_the_image_does_not_try_every_version_of_its_users() {
    let plain = |lines: &str| format!("build.script = ''\n{lines}\n[versions]\n1 = {{}}\n2 = {{}}\n3 = {{}}\n4 = {{}}");
    let mut recipes: BTreeMap<_, _> = (0..10).map(|index| (name(index), plain("dependencies.gpu = '*'"))).collect();
    recipes.extend(["gpu", "zlib"].map(|name| (name.to_owned(), plain(""))));
    recipes.insert("app".to_owned(), plain("dependencies.zlib = { version = '5', when = 'gpu' }"));
    let packages: String = recipes.keys().map(|name| format!("packages.{name} = '*'\n")).collect();
    let error = solve(Recipes(recipes.into_iter().collect()), &packages, &Preferences::default()).unwrap_err();
    assert_eq!(error.to_string(), "no choice of versions for zlib fits");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_solution_is_found_exactly_when_there_is_one(model in model()) {
        let solutions = model.brute_force();
        match model.search(&Preferences::default()) {
            Ok(found) => {
                prop_assert!(solutions.contains(&found), "{found:?} is not among {solutions:?}");
                prop_assert_eq!(&model.search(&pins(&found)).unwrap(), &found, "locking again moves a pin");
            }
            Err(error) => {
                prop_assert!(solutions.is_empty(), "{error}, but there is {:?}", solutions.first());
                prop_assert!(error.report().places.iter().any(|place| place.path == "app.toml"), "{error:?}");
            }
        }
    }

    #[test]
    fn pins_that_fit_do_not_move(model in model(), pick in any::<prop::sample::Index>()) {
        let solutions = Vec::from_iter(model.brute_force());
        if !solutions.is_empty() {
            let pinned = pick.get(&solutions);
            let found = model.search(&pins(pinned)).unwrap();
            prop_assert!(found.iter().all(|(package, (version, _))| pinned.get(package).is_some_and(|pin| pin.0 == *version)), "{found:?}");
        }
    }
}
