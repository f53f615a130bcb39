//! How a build finds its packages, and which variables it has.

use crate::support::Workspace;
use crate::support::engine::turn;

/// The suites of the fixture have the cases.
#[test]
#[ignore = "needs an engine"]
fn a_package_behaves_as_if_it_were_in_usr() {
    let _turn = turn("docker");
    Workspace::of_fixture("linking").ok("test --engine docker").says(&["7 passed, 0 failed"]);
}

#[test]
#[ignore = "needs an engine"]
fn the_locale_and_the_time_zone_are_the_same_in_the_build_the_suites_and_runtime() {
    let _turn = turn("docker");
    let script = "echo $(locale charmap) $(date --date=@0 +%H) $SOURCE_DATE_EPOCH";
    let (build, suite) = (format!("{script} >$PREFIX/build"), script.replace(" $SOURCE_DATE_EPOCH", ""));
    for (env, expected) in [
        ("", "UTF-8 00 315532800"),
        ("LC_ALL = 'C', TZ = 'EAST-9', SOURCE_DATE_EPOCH = '400000000'", "ANSI_X3.4-1968 09 400000000"),
        ("LANG = 'C'", "ANSI_X3.4-1968 00 315532800"),
    ] {
        let (elsewhere, _) = expected.rsplit_once(' ').unwrap();
        let workspace = Workspace::real(&format!(
            "env = {{ {env} }}\nproject = {{ path = 'src', build.script = '{build}' }}\ntests.a.run = '{suite} | grep \"{elsewhere}\"'"
        ));
        workspace.write("src/file", "").ok("lock");
        workspace.ok("test --engine docker");
        let seen = workspace.inside("runtime", &format!("cat /opt/project/build; {suite}"));
        assert_eq!(seen, format!("{expected}\n{elsewhere}\n"));
    }
}
