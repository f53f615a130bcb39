//! Python requirements, resolved by the real uv against a mock index, on a machine without Python.

use std::collections::BTreeMap;
use std::io::{Cursor, Write as _};
use std::path::Path;

use zip::write::{SimpleFileOptions, ZipWriter};

use crate::support::{Fault, Output, Server, Workspace, assert_has, differing, sha256};

/// It has no uv yet.
fn bare_workspace() -> Workspace {
    let mut workspace = Workspace::new("");
    workspace.env.extend([("PATH", "/nonexistent".into()), ("UV_NO_INDEX", "1".into())]);
    workspace.publish("bookworm-updates", "python3 3.9.2-3");
    workspace
}

pub fn workspace() -> Workspace {
    let mut workspace = bare_workspace();
    let python = std::env::var("ENVGEN_TEST_PYTHON").expect("scripts/test sets it");
    workspace.env.insert("ENVGEN_UV", Path::new(&python).with_file_name("uv").display().to_string());
    workspace
}

/// One wheel a line: its name without `.whl`, then what it requires, after `|`s.
pub fn publish(workspace: &Workspace, index: &str, wheels: &str) -> String {
    let mut pages: BTreeMap<String, String> = BTreeMap::new();
    for line in wheels.lines().map(str::trim) {
        let mut words = line.split(" | ");
        let file = format!("{}.whl", words.next().unwrap());
        let (name, version) = file.split('-').zip(file.split('-').skip(1)).next().unwrap();
        let requires: String = words.map(|other| format!("Requires-Dist: {other}\n")).collect();
        let info = format!("{name}-{version}.dist-info");
        let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}");
        let mut wheel = ZipWriter::new(Cursor::new(Vec::new()));
        for (member, text) in [("METADATA", &*metadata), ("WHEEL", "Wheel-Version: 1.0\n"), ("RECORD", ""), (&file, "")]
        {
            wheel.start_file(format!("{info}/{member}"), SimpleFileOptions::default()).unwrap();
            wheel.write_all(text.as_bytes()).unwrap();
        }
        let (bytes, path) = (wheel.finish().unwrap().into_inner(), file.replace('+', "%2B"));
        *pages.entry(name.replace('_', "-")).or_default() +=
            &format!("<a href=\"../../files/{path}#sha256={}\">{file}</a>\n", sha256(&bytes));
        workspace.server.put(&format!("/files/{path}"), bytes);
    }
    pages.iter().for_each(|(name, links)| {
        drop(workspace.server.put(&format!("/{index}/{name}/"), format!("<!DOCTYPE html>\n{links}")))
    });
    format!("{}/{index}", workspace.server.url)
}

/// Locks, and returns where the wheels of `dev` are, pip's aside.
pub fn pinned(workspace: &Workspace, variant: &str, arch: &str) -> String {
    let lock = workspace.lock();
    let id = lock["variants"][variant][&format!("linux/{arch}")]["dev"]["wheels"].as_str().unwrap();
    let locations =
        lock["wheel-sets"][id]["wheels"].as_array().unwrap().iter().map(|wheel| wheel["location"].as_str().unwrap());
    locations.filter(|location| !location.starts_with("pypi:pip/")).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs uv"]
fn wheels_are_chosen_for_the_image_and_not_for_this_machine() {
    let workspace = workspace();
    publish(
        &workspace,
        "simple",
        "a-1-py3-none-any | old; python_version < '3.10' | arm; platform_machine == 'aarch64'
        old-1-py3-none-any
        arm-1-py3-none-any
        n-1-cp39-cp39-manylinux_2_28_x86_64
        n-1-cp39-cp39-manylinux2014_aarch64
        n-2-cp39-cp39-manylinux_2_39_x86_64
        n-3-cp311-cp311-manylinux_2_28_x86_64",
    );
    workspace.write("requirements.txt", "\u{feff}N\r\n");
    workspace.image(
        "platforms = ['linux/amd64', 'linux/arm64']\npython = { requirements = ['a'], files = 'requirements.txt' }",
    );
    let (a, old) = ("pypi:a/a-1-py3-none-any.whl", "pypi:old/old-1-py3-none-any.whl");
    assert_eq!(
        pinned(&workspace, "default", "amd64"),
        format!("{a} pypi:n/n-1-cp39-cp39-manylinux_2_28_x86_64.whl {old}")
    );
    assert_eq!(
        pinned(&workspace, "default", "arm64"),
        format!("{a} pypi:arm/arm-1-py3-none-any.whl pypi:n/n-1-cp39-cp39-manylinux2014_aarch64.whl {old}")
    );
    assert_has(&workspace.ok("why a").stdout, &["images/app.toml:2"]);
    assert_has(&workspace.ok("sbom").stdout, &["pkg:pypi/old@1"]);

    workspace.write("requirements.txt", "# old Macs end lines so\rn # a comment\r").ok("lock --check");
    workspace
        .write("requirements.txt", format!("n==1 --hash=sha256:{}", sha256("")))
        .fails("lock --check", 1)
        .says(&["asks PyPI for -n, +n==1"]);
    workspace.fails("lock", 1).says(&["which no --hash allows"]);
    workspace.write("requirements.txt", "n\n-e .").fails("lock", 2).says(&["requirements.txt:2", "`-e`"]);
}

#[test]
#[ignore = "needs uv"]
fn a_new_requirement_moves_no_pin_and_rebuilds_no_package() {
    let workspace = workspace();
    let wheels =
        "a-1-py3-none-any\nb-1-py3-none-any\ntool-1-py3-none-any\ntest-1-py3-none-any\nstrict-1-py3-none-any | b>=2\n";
    publish(&workspace, "simple", wheels);
    workspace
        .recipe("lib", "python = { build = ['tool'], run = ['a'] }\nexports.env.PYTHONPATH = '/own'")
        .image("packages.lib = '*'\npython.requirements = ['b']");
    let before = workspace.stages("");
    assert_has(&before["steps-python-pkg-lib"], &["tool-1", "a-1"]);
    assert_has(&before["dev"], &["PYTHONPATH=\"/own:", "-lib-1/lib/python3.9/site-packages"]);

    publish(&workspace, "simple", &format!("{wheels}a-2-py3-none-any\nb-2-py3-none-any"));
    let versions = || pinned(&workspace, "default", "amd64").replace("-py3-none-any.whl", "");
    let after = workspace.edit("images/app.toml", "'b'", "'b', 'test'").stages("");
    assert_eq!(differing(&before, &after), "fetch-python-dev lock-sdk python-dev steps-python-dev");
    assert_eq!(versions(), "pypi:a/a-1 pypi:b/b-1 pypi:test/test-1");
    workspace.edit("images/app.toml", "'test'", "'strict'");
    assert_eq!(versions(), "pypi:a/a-1 pypi:b/b-2 pypi:strict/strict-1");
    assert_has(&workspace.ok("update a").stdout, &["a 1 -> 2", "lib: a updated"]);
    workspace.edit("images/app.toml", "'strict'", "'a<2'").ok("lock").says(&["lib is built with a 2, and `dev` has 1"]);
    workspace.edit("images/app.toml", "a<2", "a; bogus").fails("lock", 2).says(&["is not valid"]);
}

#[test]
#[ignore = "needs uv"]
fn an_update_moves_only_the_wheel_that_it_names() {
    let workspace = workspace();
    let wheels = "aaa-1-py3-none-any\nm_m-1-py3-none-any\nzzz-1-py3-none-any | aaa\n";
    let other = publish(&workspace, "other", wheels);
    workspace.write("requirements.txt", format!("--extra-index-url {other}\nzzz\nm-m"));
    let before = pinned(workspace.image("python.files = 'requirements.txt'"), "default", "amd64");
    publish(&workspace, "other", &format!("{wheels}aaa-2-py3-none-any\nm_m-2-py3-none-any\nzzz-2-py3-none-any"));
    publish(&workspace, "simple", "zzz-1-1-py3-none-any | aaa");
    std::fs::remove_dir_all(workspace.cache()).unwrap();
    workspace.ok("update M_m");
    assert_eq!(pinned(&workspace, "default", "amd64"), before.replace("m_m-1", "m_m-2"));
}

#[test]
#[ignore = "needs uv"]
fn a_source_archive_is_refused() {
    let workspace = workspace();
    workspace.server.put("/simple/tensorrt/", "<!DOCTYPE html><a href=\"/tensorrt-10.tar.gz\">tensorrt-10.tar.gz</a>");
    workspace
        .image("python.requirements = ['tensorrt']")
        .fails("lock", 1)
        .says(&["ask for the real wheel", "`extra-indexes`"]);
    assert!(!workspace.server.requests().concat().contains("tensorrt-10.tar.gz"));
    workspace.fails("lock --offline", 1).says(&["without --offline"]);
    workspace
        .edit("images/app.toml", "python.", "python.index = 'https://example.org'\npython.")
        .fails("lock", 1)
        .says(&["ENVGEN_ONLY_HOSTS"]);
}

#[test]
#[ignore = "needs uv"]
fn wheels_for_another_cuda_are_named() {
    let workspace = workspace();
    publish(&workspace, "simple", "torch-2-py3-none-any | nvidia-cudnn-cu13");
    publish(&workspace, "simple", "nvidia_cudnn_cu13-9-py3-none-any");
    publish(&workspace, "simple", "cupy_cuda12x-14-py3-none-any");
    workspace.image("packages.cuda = '12.8'\npython.requirements = ['torch', 'cupy-cuda12x']");
    workspace.ok("lock").says(&["the image has CUDA 12.8, and these wheels are for CUDA 13: nvidia-cudnn-cu13;"]);
    workspace.edit("images/app.toml", "12.8", "13.0").ok("lock").says(&["for CUDA 12: cupy-cuda12x;"]);
}

#[test]
#[ignore = "needs uv"]
fn each_variant_can_have_its_own_index() {
    let workspace = workspace();
    publish(&workspace, "simple", "nvidia_nccl_cu12-2.21-py3-none-any");
    let cpu = publish(&workspace, "cpu", "torch-2+cpu-cp39-cp39-linux_x86_64");
    let cuda = publish(&workspace, "cu124", "torch-2+cu124-cp39-cp39-linux_x86_64 | nvidia-nccl-cu12");
    workspace.image(&format!(
        "python.requirements = ['torch']\nvariants.cpu.python.index = '{cpu}'\n\
         variants.gpu = {{ python.extra-indexes = ['{cuda}'], packages = {{ cuda = '12.4', nccl = '2.22' }} }}"
    ));
    workspace.ok("lock").says(&[
        "warning: images/app.toml:3: the wheel nvidia-nccl-cu12 2.21 brings a second nccl, beside nccl 2.22.3",
    ]);
    assert_eq!(
        pinned(&workspace, "cpu", "amd64"),
        format!("{}/files/torch-2%2Bcpu-cp39-cp39-linux_x86_64.whl", workspace.server.url)
    );
    assert_has(&pinned(&workspace, "gpu", "amd64"), &["pypi:nvidia-nccl-cu12/", "torch-2%2Bcu124"]);
    assert_has(&workspace.stages("-V gpu")["steps-python-dev"], &["torch torch-2+cu124-cp39"]);
}

#[test]
#[ignore = "needs uv"]
fn a_name_comes_from_the_first_index_that_has_it() {
    let workspace = workspace();
    publish(&workspace, "simple", "core-99-py3-none-any\napp-1-py3-none-any | core\nsame-1-py3-none-any");
    let z = publish(&workspace, "z", "core-1-py3-none-any\nsame-1-py2.py3-none-any");
    let a = publish(&workspace, "a", "core-2-py3-none-any");
    let files = format!("{}/files/", workspace.server.url);
    let lock = |python: &str| {
        let locations = pinned(workspace.image(&format!("[python]\n{python}")), "default", "amd64");
        locations.replace(&files, "").replace("-none-any.whl", "").replace("-py3", "")
    };
    let requirements = "requirements = ['app', 'same']";
    assert_eq!(lock(requirements), "pypi:app/app-1 pypi:core/core-99 pypi:same/same-1");

    // Each of these starts from the pins of the one before.
    let (from_z, from_a) = ("pypi:app/app-1 core-1 same-1-py2.py3", "pypi:app/app-1 core-2 same-1-py2.py3");
    assert_eq!(lock(&format!("{requirements}\nextra-indexes = ['{z}', '{a}']")), from_z);
    assert_eq!(lock(&format!("{requirements}\nextra-indexes = ['{a}', '{z}']")), from_a);
    workspace.write("requirements.txt", format!("--extra-index-url {z}\n--extra-index-url {a}\napp\nsame"));
    assert_eq!(lock("files = 'requirements.txt'"), from_z);
    assert_eq!(lock(&format!("files = 'requirements.txt'\nextra-indexes = ['{a}']")), from_a);

    workspace.image(&format!("python = {{ requirements = ['core>=2'], extra-indexes = ['{z}'] }}"));
    workspace.fails("lock", 1).says(&["no wheels meet", "the first index that has it"]);
    workspace.server.put("/z/core/", "<!DOCTYPE html>");
    workspace.fails("lock", 1).says(&["no wheels meet"]);
}

#[test]
#[ignore = "needs uv"]
fn an_index_that_fails_gives_no_name_away_and_moves_no_pin() {
    let mut workspace = workspace();
    workspace.env.insert("UV_HTTP_RETRIES", "0".into());
    let wheels = "core-99-py3-none-any\nb-1-py3-none-any\nc-1-py3-none-any\n";
    publish(&workspace, "simple", wheels);
    let own = publish(&workspace, "own", "core-1-py3-none-any");
    workspace.image(&format!("python = {{ requirements = ['core'], extra-indexes = ['{own}'] }}"));
    for (status, help) in [(401, "~/.netrc"), (403, "their passwords"), (500, "the network")] {
        workspace.server.spoil("/own/core/", vec![Fault::Status(status); 20]);
        workspace.fails("lock", 1).says(&[&status.to_string(), help]);
    }
    workspace.edit("images/app.toml", &own, "http://127.0.0.1:1").fails("lock", 1).says(&["refused"]);

    let before = pinned(workspace.image("python.requirements = ['b']"), "default", "amd64");
    publish(&workspace, "simple", &format!("{wheels}b-2-py3-none-any"));
    workspace.server.spoil("/simple/b/", vec![Fault::Status(500); 5]);
    workspace.image("python.requirements = ['b', 'c']").fails("lock", 1).says(&["500"]);
    workspace.server.spoil("/simple/b/", vec![Fault::Status(429); 5]);
    workspace.env.insert("ENVGEN_HTTP_WAIT", "60".into());
    workspace.ok("lock").says(&["Waiting up to 60 s"]);
    assert_has(&pinned(&workspace, "default", "amd64"), &[&before]);
}

#[test]
#[ignore = "needs uv"]
fn a_file_from_powershell_names_indexes_and_asks_for_prereleases() {
    let workspace = workspace();
    let main = publish(&workspace, "main", "a-1-py3-none-any\na-2rc1-py3-none-any");
    let extra = publish(&workspace, "extra", "b-1-py3-none-any");
    let lock = |more: &str| {
        let text = format!("\u{feff}--index-url {main} --extra-index-url {extra}\r\n{more}\r\na\r\nb\r\n");
        workspace.write("requirements.txt", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
        workspace.image("python.files = 'requirements.txt'").ok("update");
        pinned(&workspace, "default", "amd64").replace(&format!("{}/files/", workspace.server.url), "")
    };
    assert_eq!(lock(""), "a-1-py3-none-any.whl b-1-py3-none-any.whl");
    let before = workspace.read("lockfiles/app.lock");
    lock("--trusted-host 127.0.0.1");
    assert_eq!(workspace.read("lockfiles/app.lock"), before);
    assert_eq!(lock("--pre"), "a-2rc1-py3-none-any.whl b-1-py3-none-any.whl");
    workspace.ok("lock --check --offline");
}

#[test]
#[ignore = "needs uv"]
fn the_wheels_on_a_page_of_links_count_beside_the_indexes() {
    let workspace = workspace();
    publish(&workspace, "unused", "ops-1+cu124-py3-none-any | base\nother-1-py3-none-any\nnew-1-py3-none-any");
    publish(&workspace, "simple", "ops-1-py3-none-any\nbase-1-py2.py3-none-any\nnew-2-py3-none-any");
    // As a web server lists a folder: all projects together, and without digests.
    let links = ["other-1", "ops-1%2Bcu124", "new-1"].map(|file| format!("<a href=\"{file}-py3-none-any.whl\">.</a>"));
    let page = workspace.server.put("/files/", links.concat());
    workspace.write("requirements.txt", format!("--find-links {page}\nops\nother\nnew"));
    workspace.image("python.files = 'requirements.txt'");
    let versions = || pinned(&workspace, "default", "amd64").replace(&page, "").replace("-none-any.whl", "");
    assert_eq!(versions(), "pypi:base/base-1-py2.py3 pypi:new/new-2-py3 ops-1%2Bcu124-py3 other-1-py3");
    assert_has(
        &workspace.read("lockfiles/app.lock"),
        &[&sha256(workspace.server.get("/files/other-1-py3-none-any.whl"))],
    );

    workspace.write("requirements.txt", format!("--no-index -f {page}\nnew"));
    assert_eq!(versions(), "new-1-py3");
    workspace
        .write("requirements.txt", format!("-f {page}gone.html\nnew"))
        .fails("lock", 1)
        .says(&["gone.html", "404"]);
    workspace.write("requirements.txt", "-f ./wheels\nnew").fails("lock", 2).says(&["requirements.txt:1", "a recipe"]);
}

#[test]
#[ignore = "needs uv"]
fn a_variable_opens_a_private_index_and_its_value_is_written_nowhere() {
    let mut workspace = workspace();
    workspace.env.extend([("ENVGEN_LOG", "debug".into()), ("UV_HTTP_RETRIES", "0".into())]);
    publish(&workspace, "s3cret/simple", "core-1-py3-none-any");
    let (file, host) = ("/files/core-1-py3-none-any.whl", workspace.server.host().to_owned());
    workspace.server.put(&format!("/s3cret{file}"), workspace.server.remove(file));
    let index = format!("http://me:${{PIP_PASSWORD}}@{host}/${{UV_TOKEN}}/simple");
    workspace.write("requirements.txt", format!("--extra-index-url {index}\ncore"));
    workspace.image("python.files = 'requirements.txt'").fails("lock", 1).says(&["needs the variable PIP_PASSWORD"]);

    let is_silent = |output: Output| {
        let text = output.stdout + &output.stderr;
        assert!(!text.contains("s3cret") && !text.contains("hunter2"), "{text}");
    };
    workspace.env.extend([("PIP_PASSWORD", "hunter2".into()), ("UV_TOKEN", "s3cret".into())]);
    workspace.server.spoil("/s3cret/simple/core/", vec![Fault::Status(500); 5]);
    is_silent(workspace.fails("lock", 1).says(&["/***/simple"]));
    is_silent(workspace.ok("lock"));
    assert_eq!(pinned(&workspace, "default", "amd64"), format!("index+{index}/core/#core-1-py3-none-any.whl"));
    is_silent(workspace.ok("render").says(&["only envgen can download core-1"]));
    is_silent(workspace.ok("sbom"));

    workspace.server.requests();
    // The mock has none of the other files.
    is_silent(workspace.run("fetch --check"));
    assert_has(&workspace.server.requests().concat(), &[&format!("/s3cret{file} bytes=0-0 Basic bWU6aHVudGVyMg==")]);
    let search = ["-r", "-e", "s3cret", "-e", "hunter2", ".", "../cache"];
    assert_eq!(workspace.tool("grep", &search).code, Some(1));

    workspace.env.retain(|name, _| !["PIP_PASSWORD", "UV_TOKEN"].contains(name));
    workspace.ok("lock --check");
}

#[test]
#[ignore = "needs uv"]
fn the_machines_own_index_goes_before_pypi_and_its_token_stays_out_of_the_cache() {
    for source in [".config/uv/uv.toml", ".config/pip/pip.conf", "a variable"] {
        let mut workspace = workspace();
        let index = publish(&workspace, "s3cret", "own-1-py3-none-any");
        workspace.image("python.requirements = ['own']");
        let home = format!("../home/{source}");
        match source.rsplit_once('.') {
            Some((_, "toml")) => {
                without_mirrors(workspace.write(&home, format!("[pip]\nindex-url = '{index}'")), "lock")
            }
            Some(_) => without_mirrors(workspace.write(&home, format!("[global]\nindex-url = {index}")), "lock"),
            None => {
                workspace.env.insert("ENVGEN_MIRROR_PYPI", index);
                workspace.run("lock")
            }
        }
        .ok();
        assert_eq!(pinned(&workspace, "default", "amd64"), "pypi:own/own-1-py3-none-any.whl");
        assert_eq!(workspace.tool("grep", &["-r", "s3cret", ".", "../cache"]).code, Some(1), "{source}");
    }
}

#[test]
#[ignore = "needs uv"]
fn uv_gets_only_a_hosts_own_login_and_takes_no_proxy_to_loopback() {
    let (mut workspace, proxy) = (workspace(), Server::start());
    publish(&workspace, "simple", "a-1-py3-none-any");
    workspace
        .env
        .extend([("NETRC", workspace.path("../netrc").display().to_string()), ("HTTP_PROXY", proxy.url.clone())]);
    workspace.image("python.requirements = ['a']").write("../netrc", "default login any password thing");
    workspace.server.spoil("/simple/a/", vec![Fault::Status(401); 20]);
    workspace.fails("lock", 1).says(&["401"]);
    assert!(!workspace.server.requests().concat().contains("Basic"));

    // uv sends a login only when it is asked for one.
    workspace.write("../netrc", r#"machine 127.0.0.1 login me password "a \"b\\""#);
    workspace.server.spoil("/simple/a/", [Fault::Status(401)]);
    workspace.ok("lock");
    let requests =
        Vec::from_iter(workspace.server.requests().into_iter().filter(|path| path.starts_with("/simple/a/")));
    assert_eq!(requests, ["/simple/a/", "/simple/a/ Basic bWU6YSAiYlw=", "/simple/a/ Basic bWU6YSAiYlw="]);
    assert_eq!(proxy.requests(), [""; 0]);
}

#[test]
fn a_uv_that_is_not_the_pinned_one_is_never_run() {
    let workspace = bare_workspace();
    workspace.image("python.requirements = ['a']").fails("lock", 1).says(&["cannot be downloaded", "ENVGEN_UV"]);

    let stderr = workspace.run("lock").stderr;
    let file = stderr.split_whitespace().find(|word| word.starts_with("uv-") && word.ends_with(".whl")).unwrap();
    workspace.server.put("/simple/uv/", format!("<a href='{file}'>"));
    workspace.server.put(&format!("/simple/uv/{file}"), "another program");
    workspace.fails("lock", 1).says(&["does not have its pinned SHA-256"]);
}

#[test]
fn a_machine_without_pip_or_conda_renders_the_public_addresses_offline() {
    let workspace = bare_workspace();
    let source = format!("{{ urls = ['pypi:a/a.bin', 'conda-forge:noarch/a.bin'], sha256 = '{}' }}", sha256("a"));
    workspace.recipe("lib", &format!("[versions.1]\nsources = [{source}]")).image("packages.lib = '*'").ok("lock");
    let output = without_mirrors(&workspace, "render --offline").ok();
    for (variable, path) in [("PYPI", "/simple\""), ("CONDA_FORGE", "/conda-forge\"")] {
        let start = format!("ARG ENVGEN_MIRROR_{variable}=\"https://");
        assert!(output.stdout.lines().any(|line| line.starts_with(&start) && line.ends_with(path)), "{variable}");
    }
    assert_eq!(output.stderr, "");
}

#[test]
#[ignore = "needs PyPI"]
fn a_machine_without_python_gets_uv_and_resolves_on_pypi() {
    let workspace = bare_workspace();
    without_mirrors(workspace.image("python.requirements = ['six==1.16.0']"), "lock").ok().says(&["Downloading uv"]);
    assert_eq!(pinned(&workspace, "default", "amd64"), "pypi:six/six-1.16.0-py2.py3-none-any.whl");
}

fn without_mirrors(workspace: &Workspace, args: &str) -> Output {
    let mut command = workspace.command(args);
    command.env_remove("ENVGEN_MIRROR_PYPI").env_remove("ENVGEN_MIRROR_CONDA_FORGE");
    workspace.finish(command.env("HOME", workspace.path("../home")))
}
