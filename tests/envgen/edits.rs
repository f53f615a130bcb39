//! After random edits, the kept folder and the compiler cache give what a clean build gives.

use rand::rngs::StdRng;
use rand::seq::SliceRandom as _;
use rand::{Rng as _, SeedableRng as _};

use crate::support::engine::{nonce, on_each_engine, turn};
use crate::support::{Output, Workspace};

on_each_engine!(the_compiler_cache_changes_no_byte);

const IMAGE: &str = r#"default-variant = "clean"
variants = { clean = {}, cached.project.compiler-cache = true }

[project]
path = "src"
build = { system = "cmake", defines.CMAKE_C_FLAGS = "-g -DOUTER=0" }

[tests.sums]
run = '''
echo BEGIN
./app
sha256sum app libparts.a
find /src data -type l -printf '%p %l\n' -o -type f -printf '%p %m ' -exec sha256sum {} ';' | sort
echo END
'''
"#;

const PROJECT: &str = r#"cmake_minimum_required(VERSION 3.20)
project(app C)
set(INNER 0 CACHE STRING "")
add_compile_definitions(INNER=${INNER})
include_directories(first second)
file(GLOB parts parts/*.c)
add_library(parts STATIC ${parts})
add_executable(app main.c)
target_link_libraries(app -Wl,--whole-archive parts -Wl,--no-whole-archive)
file(GLOB data RELATIVE /src data/*)
foreach(file ${data})
  configure_file(${file} ${file} COPYONLY)
endforeach()
"#;

fn part(number: u32) -> String {
    format!(
        "#include <stdio.h>\n#include <shared.h>\n#include <linked.h>\n\
         __attribute__((constructor)) static void say() {{ printf(__FILE__ \" {number} %d %d %d %d\\n\", SHARED, LINKED, INNER, OUTER); }}\n"
    )
}

fn workspace(engine: &str) -> Workspace {
    let mut workspace = Workspace::real(IMAGE);
    workspace.env.insert("ENVGEN_ENGINE", engine.to_owned());
    workspace.write("src/CMakeLists.txt", PROJECT).write("src/main.c", format!("int main() {{}} // {}\n", nonce()));
    for number in 0..6 {
        workspace
            .write(&format!("src/parts/p{number}.c"), part(number))
            .write(&format!("src/data/d{number}"), part(number));
        workspace.write(&format!("src/links/{number}.h"), format!("#define LINKED {number}\n"));
    }
    workspace.write("src/second/shared.h", "#define SHARED 0\n").sh("ln -s ../links/0.h src/second/linked.h");
    workspace.ok("lock");
    workspace
}

fn sums(output: Output) -> String {
    output.stderr.split_once("\nBEGIN\n").unwrap().1.split_once("\nEND\n").unwrap().0.to_owned()
}

/// One of each kind, as a script for the project's folder.
fn edits(random: &mut StdRng) -> Vec<String> {
    let mut edits = Vec::new();
    for folder in ["parts", "data"] {
        let scripts = [
            // Of the same size, and with its old time.
            r#"cp -p $a ../old; sed -i -E 's/(" [0-9]+) %d/\1_%d/' $a; touch -r ../old $a"#.to_owned(),
            format!("mv $a {folder}/n{}.c", random.gen_range(0..1000)),
            "mv $a ../old; mv $b $a; mv ../old $b".to_owned(),
            "rm $a".to_owned(),
            "chmod +x $a".to_owned(),
        ];
        edits.extend(scripts.map(|script| {
            let pick = random.gen_range(0..1000);
            format!(
                "all=({folder}/*); a=${{all[{pick} % ${{#all[@]}}]}} b=${{all[({pick} + 1) % ${{#all[@]}}]}}; {script}"
            )
        }));
    }
    let mut number = || random.gen_range(1..6);
    edits.extend([
        format!("ln -sf ../links/{}.h second/linked.h", number()),
        format!("echo '#define SHARED {}' >second/shared.h", number()),
        format!("mkdir first; echo '#define SHARED 1{}' >first/shared.h", number()),
        "sed -i 's/static void/static   void/' parts/*".to_owned(),
        format!("sed -i 's/INNER 0/INNER {}/' CMakeLists.txt", number()),
        format!("sed -i s/OUTER=0/OUTER={}/ ../images/app.toml", number()),
    ]);
    edits.shuffle(random);
    edits
}

/// With `ENVGEN_TEST_SEED`, another order is tried, and each edit alone.
#[test]
#[ignore = "needs an engine"]
fn incremental_and_cached_builds_equal_clean_ones() {
    let seed = std::env::var("ENVGEN_TEST_SEED").ok().map(|seed| seed.parse().unwrap());
    let (_turn, workspace) = (turn("docker"), workspace("docker"));
    let edits = edits(&mut StdRng::seed_from_u64(seed.unwrap_or(1)));
    let mut last = String::new();
    for edits in [&[][..]].into_iter().chain(edits.chunks(if seed.is_some() { 1 } else { 3 })) {
        edits.iter().for_each(|edit| drop(workspace.sh(&format!("cd src; {edit}"))));
        let clean = sums(workspace.ok("test"));
        assert_eq!(sums(workspace.ok("test --incremental")), clean, "incremental, after {edits:#?}");
        assert_eq!(sums(workspace.ok("test -V cached")), clean, "cached, after {edits:#?}");
        assert!(std::mem::replace(&mut last, clean) != last || seed.is_some(), "{edits:#?} have changed nothing");
    }
}

fn the_compiler_cache_changes_no_byte(engine: &str) {
    assert_cached_equals_clean(&workspace(engine));
}

/// Debian 11 has ccache 4.2, which ignores the settings that came later.
#[test]
#[ignore = "needs an engine"]
fn an_old_ccache_notices_a_header_that_hides_another() {
    let (_turn, workspace) = (turn("docker"), workspace("docker"));
    workspace.edit("images/app.toml", "bookworm", "bullseye").edit("src/CMakeLists.txt", "3.20", "3.18").ok("lock");
    workspace.ok("test -V cached");
    workspace.write("src/first/shared.h", "#define SHARED 1\n");
    assert_eq!(sums(workspace.ok("test -V cached")), sums(workspace.ok("test")));
    assert_cached_equals_clean(&workspace);
}

#[test]
#[ignore = "needs an engine"]
fn a_project_may_call_ccache_itself() {
    let (_turn, workspace) = (turn("docker"), workspace("docker"));
    let own = "apt.build = ['ccache']
        env = { CMAKE_C_COMPILER_LAUNCHER = 'ccache', CCACHE_RECACHE = '1', CCACHE_BASEDIR = '/' }
        [project]";
    workspace.edit("images/app.toml", "[project]", own);
    workspace.edit("images/app.toml", "system =", "prepare = 'ccache --max-size 5G --zero-stats', system =").ok("lock");
    assert_cached_equals_clean(&workspace);
    assert_eq!(sums(workspace.ok("test --incremental")), sums(workspace.ok("test")));
}

#[test]
#[ignore = "needs an engine"]
fn a_project_may_name_files_that_no_compiler_lists() {
    let _turn = turn("docker");
    let mut workspace = Workspace::real(
        r#"tests.unit.run = "./a.out"
        [project]
        path = "src"
        compiler-cache = true
        build.script = "env -i PATH=$PATH LD_PRELOAD=$LD_PRELOAD CCACHE_EXTRAFILES=rules cc -c main.c; cc main.o""#,
    );
    workspace.env.insert("ENVGEN_ENGINE", "docker".to_owned());
    workspace.write("src/main.c", format!("int main() {{}} // {}", nonce())).ok("lock");
    for (rules, count) in [("one", "0 taken"), ("two", "0 taken"), ("two", "1 taken")] {
        workspace.write("src/other", nonce()).write("src/rules", rules);
        workspace.ok("test --verbose").says(&[count]);
    }
}

fn assert_cached_equals_clean(workspace: &Workspace) {
    let build = |variant: &str| workspace.ok(&format!("build -V {variant} --target compiled --json --verbose"));
    build("cached");
    workspace.write("src/parts/p0.c", format!("{}// {}", part(7), nonce()));
    let (cached, clean) =
        (build("cached").says(&["compiler cache: 6 taken, 1 compiled"]).json(), build("clean").json());
    assert_eq!((&cached["key"], &cached["digest"]), (&clean["key"], &clean["digest"]));
}

#[test]
#[ignore = "needs an engine"]
fn the_compiler_cache_knows_the_headers_that_make_is_not_told_of() {
    let _turn = turn("docker");
    let mut workspace = Workspace::real(
        r#"tests.unit.run = "./a.out; cat main.d"
        [project]
        path = "src"
        compiler-cache = true
        build.script = "cc -MMD -MP -isystem 'a b' -c main.c -o main.o; cc main.o""#,
    );
    workspace.env.insert("ENVGEN_ENGINE", "docker".to_owned());
    let main = format!("#include <stdio.h>\n#include <word.h>\nint main() {{ puts(WORD); }} // {}", nonce());
    workspace.write("src/main.c", main).ok("lock");
    for (word, count) in [("one", "0 taken"), ("two", "0 taken"), ("two", "1 taken")] {
        workspace.write("src/other", nonce()).write("src/a b/word.h", format!("#define WORD \"said {word}\""));
        workspace.ok("test --verbose").says(&[&format!("said {word}\nmain.o: main.c\n"), count]);
    }
}

/// nvcc's preprocessor prints the code of the last card only. PyTorch's extensions use the long options.
#[test]
#[ignore = "needs an engine"]
fn nvcc_is_cached_for_every_card_however_it_is_called() {
    let _turn = turn("docker");
    for suite in ["bookworm", "bullseye"] {
        let mut workspace = Workspace::real(
            r#"packages.cuda = "12.4"
            variants = { clean = {}, cached.project.compiler-cache = true }
            tests.sums.run = "echo BEGIN; sha256sum *.o *.d; echo END"
            [project]
            path = "src"
            build.script = """
            nvcc() { command nvcc -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_90,code=sm_90 "$@"; }
            nvcc -c a.cu -o plain.o
            nvcc -MD -c a.cu -o short.o
            nvcc -MD -MT cmake.o -MF cmake.o.d -x cu -c a.cu -o cmake.o
            nvcc --generate-dependencies-with-compile --dependency-output long.d -c a.cu -o long.o
            nvcc --generate-nonsystem-dependencies-with-compile --dependency-output=some.d --device-c a.cu --output-file=some.o
            """"#,
        );
        workspace.env.insert("ENVGEN_ENGINE", "docker".to_owned());
        workspace.edit("images/app.toml", "bookworm", suite);
        workspace
            .write("src/a.cu", format!("#include \"a.h\"\n__global__ void k(int *a) {{ *a = A; }} // {}", nonce()));
        workspace.ok("lock");
        for (first_card, count) in [(1, "0 taken"), (2, "0 taken"), (2, "5 taken")] {
            let header =
                format!("#if __CUDA_ARCH__ == 750\nconst int A = {first_card};\n#else\nconst int A = 0;\n#endif\n");
            workspace.write("src/other", nonce()).write("src/a.h", header);
            let cached = sums(workspace.ok("test -V cached --verbose").says(&[count]));
            assert_eq!(cached, sums(workspace.ok("test -V clean")), "on {suite}");
        }
    }
}

#[test]
#[ignore = "needs an engine"]
fn a_file_that_the_assembler_includes_is_never_stale() {
    let (_turn, workspace) = (turn("docker"), workspace("docker"));
    let main = r#"#include <stdio.h>
        __asm__(".data\nword: .incbin \"/src/word\"\n.byte 0\n.text");
        extern char word[];
        int main() { puts(word); }"#;
    workspace.write("src/main.c", main);
    for word in [nonce(), nonce()] {
        workspace.write("src/word", format!("said {word}"));
        workspace.ok("test -V cached --verbose").says(&[&format!("said {word}\n"), "the compiler cache is off"]);
    }
}

#[test]
#[ignore = "needs an engine"]
fn verify_builds_from_the_compiler_cache_too() {
    let (_turn, workspace) = (turn("docker"), workspace("docker"));
    let report =
        workspace.ok("verify -V cached --json --verbose").says(&["compiler cache: 7 taken, 0 compiled"]).json();
    let stages = report["images"].as_array().unwrap().iter().map(|pair| pair["stage"].as_str().unwrap());
    assert_eq!(Vec::from_iter(stages), ["dev", "compiled", "compiled", "test", "runtime"]);
}
