use super::*;
use crate::ecosystem::deb::{Part, Priority, Root, condense};
use crate::types::digest::Digest;
use crate::types::location::Registry;

/// One package a line: `name version; Field: value; ...`.
fn index(packages: &str) -> Index {
    let stanza = |line: &str| {
        let (head, fields) = line.trim().split_once("; ").unwrap_or((line.trim(), "Section: misc"));
        let (name, version) = head.split_once(' ').unwrap();
        let (digest, fields) = (Digest::of(head), fields.replace("; ", "\n"));
        format!(
            "Package: {name}\nVersion: {version}\nArchitecture: amd64\nFilename: p/{name}.deb\nSHA256: {digest}\n{fields}\n\n"
        )
    };
    let text: String = packages.lines().map(stanza).collect();
    let root = Root::Distro(Registry::Debian, "20260101T000000Z".parse().unwrap());
    let condensed = condense(text.as_bytes()).unwrap().into();
    Index::new(Platform::Amd64, vec![Part { root, priority: Priority::Normal, is_security: false, condensed }])
}

fn solved(packages: &str, requests: &str, installed: &str, pinned: &str) -> Result<String> {
    let debs = |text: &str| {
        let index = index(text);
        index.names().flat_map(|name| index.debs(name)).collect::<Vec<_>>()
    };
    let (installed, pinned) = (debs(installed), debs(pinned));
    let problem = Problem {
        platform: Platform::Amd64,
        requests: &requests.split(", ").map(str::to_owned).collect(),
        installed: installed.iter().collect(),
        pinned: pinned.iter().collect(),
        newest: &BTreeSet::new(),
        cuda: None,
    };
    let wave = |wave: &Vec<Deb>| list(wave.iter().map(|deb| format!("{} {}", deb.name, deb.version)));
    Ok(solve(&index(packages), &problem)?.iter().map(wave).collect::<Vec<_>>().join(" / "))
}

fn fresh(packages: &str, requests: &str) -> String {
    solved(packages, requests, "", "").unwrap()
}

#[test]
fn the_leftmost_alternative_that_works_is_taken() {
    assert_eq!(fresh("a 1; Depends: z | b\nb 1\nz 1", "a"), "a 1, z 1");
    assert_eq!(fresh("a 1; Depends: z | b\nb 1\nz 1; Depends: gone", "a"), "a 1, b 1");
}

#[test]
fn an_alternative_that_is_there_anyway_is_enough() {
    assert_eq!(
        fresh("a 1; Depends: z | b, c\nb 1\nc 1; Depends: d\nc 2; Depends: d\nd 1; Depends: b\nz 1", "a"),
        "a 1, b 1, c 2, d 1"
    );
    assert_eq!(solved("a 1; Depends: z | b\nb 1\nz 1", "a", "b 1", "").unwrap(), "a 1");
}

#[test]
fn a_real_package_beats_a_provider() {
    let packages = "foo 1\nfoo-plus 1; Provides: foo (= 1); Conflicts: foo\nuser 1; Depends: foo";
    assert_eq!(fresh(packages, "foo"), "foo 1");
    assert_eq!(fresh(packages, "user"), "foo 1, user 1");
    assert_eq!(fresh(packages, "user, foo-plus"), "foo-plus 1, user 1");
}

#[test]
fn providers_go_by_priority_and_need_a_version_to_meet_one() {
    let packages = "gawk 9; Provides: awk\nmawk 1; Provides: awk; Priority: required\nnawk 1; Provides: awk (= 2)";
    assert_eq!(fresh(packages, "awk"), "mawk 1");
    assert_eq!(fresh(packages, "awk (>= 2)"), "nawk 1");
}

#[test]
fn an_old_version_gets_its_own_dependencies() {
    let packages = "trt 1+cu12; Depends: lib (= 1+cu12)\ntrt 1+cu13; Depends: lib (= 1+cu13)\nlib 1+cu12\nlib 1+cu13";
    assert_eq!(fresh(packages, "lib, trt (= 1+cu12)"), "lib 1+cu12, trt 1+cu12");
}

#[test]
fn conflicts_and_breaks_steer_or_refuse() {
    assert_eq!(fresh("a 1; Breaks: b (>= 2)\nb 1\nb 2", "a, b"), "a 1, b 1");
    assert_eq!(fresh("a 1; Conflicts: b:i386; Depends: b:any\nb 1", "a"), "a 1, b 1");
    let error = solved("a 1; Provides: mta; Conflicts: mta", "a", "b 1; Provides: mta", "").unwrap_err();
    assert!(error.report().notes[0].contains("never mta"), "{error:?}");
}

#[test]
fn pre_dependencies_come_a_wave_earlier_and_cycles_stay_together() {
    let packages = "aa 1; Pre-Depends: bb\nbb 1; Depends: cc\ncc 1; Depends: bb\ntop 1; Depends: aa";
    assert_eq!(fresh(packages, "top"), "bb 1, cc 1 / aa 1, top 1");
}

#[test]
fn a_pin_outlives_the_index() {
    assert_eq!(solved("a 2; Depends: b\nb 2", "a", "", "b 1").unwrap(), "a 2, b 1");
    assert_eq!(solved("a 2; Depends: b (>= 2)\nb 2", "a", "", "b 1").unwrap(), "a 2, b 2");
}

#[test]
fn what_is_installed_is_upgraded_only_if_it_must_be_and_never_downgraded() {
    let both = "dev 1; Depends: lib (= 1)\ndev 2; Depends: lib (= 2)\nlib 1\nlib 2";
    assert_eq!(solved(both, "dev", "lib 1", "").unwrap(), "dev 1");
    assert_eq!(solved(both, "dev (>= 2)", "lib 1", "").unwrap(), "dev 2, lib 2");
    let error = solved(both, "dev", "lib 3", "").unwrap_err();
    assert!(error.report().notes[0].contains("lib 3 is installed"), "{error:?}");
}

#[test]
fn essential_packages_and_folded_fields_are_read() {
    assert_eq!(fresh("a 1; Essential: yes; depends: b,;  c\nb 1\nc 1\nd 1", "?essential"), "a 1, b 1, c 1");
}

#[test]
fn the_help_fits_what_stands_in_the_way() {
    let help = |packages: &str| solved(packages, "a", "", "").unwrap_err().report().help.clone().unwrap();
    assert!(help("a 1; Depends: cuda-drivers\ncuda-drivers 1").contains("brings the driver"));
    assert!(help("a 1; Depends: b (>= 2)\nb 1\ncuda-drivers 1").contains("drop or loosen"));
}
