//! The registry client against a mock, for what Debian's registry does not do: tokens, redirects and rate limits.

use std::os::unix::fs::PermissionsExt as _;

use serde_json::json;

use crate::support::{Fault, Server, Workspace, sha256};

/// A workspace whose one package is in the mock registry, and the paths of that package's manifest and configuration.
fn pushed() -> (Workspace, String, String) {
    let mut workspace = Workspace::new("packages.lib = '*'");
    let key = workspace.recipe("lib", "").keys("default")["lib"].clone();
    let config = json!({ "config": { "Labels": { "envgen.key": key } } }).to_string();
    let descriptor = json!({ "mediaType": "", "digest": format!("sha256:{}", sha256(&config)), "size": config.len() });
    let manifest = format!("/v2/envgen-cache/manifests/pkg-lib-{}", &key[..16]);
    let blob = format!("/v2/envgen-cache/blobs/sha256:{}", sha256(&config));
    workspace.server.put(&manifest, json!({ "config": descriptor, "layers": [] }).to_string());
    workspace.server.put(&blob, config);
    workspace.server.requests();
    workspace.env.insert("ENVGEN_REGISTRY", workspace.server.url.clone());
    (workspace, manifest, blob)
}

fn is_taken(workspace: &Workspace) -> bool {
    !workspace.ok("render --prebuilt").stdout.contains("AS steps-pkg-lib")
}

#[test]
fn a_token_comes_from_the_credential_store_and_does_not_follow_a_redirect() {
    let ((mut workspace, manifest, blob), other) = (pushed(), Server::start());
    workspace.write("docker/config.json", r#"{"credsStore": "test"}"#);
    workspace
        .write("bin/docker-credential-test", "#!/bin/sh\nread -r _\necho '{\"Username\": \"me\", \"Secret\": \"pw\"}'");
    std::fs::set_permissions(workspace.path("bin/docker-credential-test"), std::fs::Permissions::from_mode(0o755))
        .unwrap();
    let folders = [("DOCKER_CONFIG", "docker"), ("PATH", "bin")]
        .map(|(name, path)| (name, workspace.path(path).display().to_string()));
    workspace.env.extend(folders);

    let challenge = format!(r#"WWW-Authenticate: Bearer realm="{}/token",service="s",scope="r:pull,push""#, other.url);
    let token = "/token?service=s&scope=r%3Apull%2Cpush";
    other.put(token, r#"{"token": "T", "access_token": "T"}"#);
    let signed = other.put("/storage?signature=secret", workspace.server.get(&blob));
    workspace.server.spoil(&manifest, [Fault::Refusal(401, challenge)]);
    workspace.server.spoil(&blob, vec![Fault::Redirect(signed); 3]);

    let output = workspace.ok("render --prebuilt");
    assert!(
        !output.stdout.contains("AS steps-pkg-lib") && !(output.stdout + &output.stderr).contains("signature=secret")
    );
    assert_eq!(
        workspace.server.requests()[..4],
        [manifest.clone(), format!("{manifest} Bearer T"), format!("{manifest} Bearer T"), format!("{blob} Bearer T")]
    );
    assert_eq!(
        other.requests(),
        [&[&*format!("{token} Basic bWU6cHc=")][..], &["/storage?signature=secret"; 3]].concat()
    );
}

#[test]
fn a_short_wait_is_honoured_and_a_long_one_fails_at_once() {
    let (workspace, manifest, _) = pushed();
    workspace.server.spoil(&manifest, [Fault::Refusal(429, "Retry-After: 1".into()), Fault::Status(429)]);
    assert!(is_taken(&workspace));
    for wait in ["21600", "1746136938"] {
        workspace.server.requests();
        workspace.server.spoil(&manifest, [Fault::Refusal(429, format!("Retry-After: {wait}"))]);
        workspace.fails("render --prebuilt", 1).says(&["429", "log in"]);
        assert_eq!(workspace.server.requests().len(), 1);
    }
}

#[test]
fn a_repository_that_is_refused_before_its_first_push_counts_as_empty() {
    let (workspace, ..) = pushed();
    workspace.edit("images/app.toml", "packages", "tests.unit.run = 'true'\npackages").ok("lock");
    let (plan, requests) = (workspace.ok("plan --registry").stdout, workspace.server.requests());
    let own: Vec<&String> = requests.iter().filter(|path| path.starts_with("/v2/app/")).collect();
    own.iter().for_each(|path| workspace.server.spoil(path, [Fault::Status(403)]));
    assert!(!own.is_empty() && workspace.ok("plan --registry").stdout == plan);
}

#[test]
fn a_configuration_with_other_bytes_is_refused() {
    let (workspace, _, blob) = pushed();
    workspace.server.put(&blob, "{}");
    workspace.fails("render --prebuilt", 1).says(&["other bytes"]);
}

#[test]
fn a_password_in_the_registrys_name_is_refused_and_not_repeated() {
    let (workspace, ..) = pushed();
    let output = workspace.fails("plan --registry me:hunter2@example.org/team", 2).says(&["docker login"]);
    assert!(!output.stderr.contains("hunter2"));
    workspace.fails("build --push --registry app", 2).says(&["names no host"]);
}
