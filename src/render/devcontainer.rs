//! A `devcontainer.json`, by which an editor works in `dev`.

use serde_json::json;

use crate::derivation::capabilities;
use crate::derivation::shell::word;
use crate::ecosystem::gpu::NVIDIA;
use crate::resolve::LockedVariant;
use crate::types::name::Name;

/// The target of `build` that gives the image.
pub const DEVCONTAINER: &str = "devcontainer";

const WORKSPACE: &str = "/workspace";

/// The editor's folder is the workspace. Nothing in it is of one machine or one lock, so it can be committed.
pub fn devcontainer(image: &Name, variant: LockedVariant<'_>) -> String {
    let (name, platform) = (variant.name, variant.platform);
    let tag = format!("localhost/envgen/{image}:{name}-{}-{DEVCONTAINER}", platform.arch());
    let build =
        format!("envgen build {image} --variant {name} --platform {platform} --target {DEVCONTAINER} --tag {tag}");
    let mut file = json!({
        "name": format!("{image} ({name})"),
        "initializeCommand": build,
        "image": tag,
        "workspaceMount": format!("source=${{localWorkspaceFolder}},target={WORKSPACE},type=bind"),
        "workspaceFolder": WORKSPACE,
        "remoteUser": "envgen",
        "updateRemoteUserUID": true,
        "hostRequirements": { "gpu": "optional" },
        "containerEnv": { &NVIDIA.variables.capabilities: capabilities(variant, None) },
        "capAdd": ["SYS_PTRACE"],
        "securityOpt": ["label=disable", "seccomp=unconfined"],
        "customizations": { "vscode": { "extensions": ["llvm-vs-code-extensions.vscode-clangd"] } },
    });
    if let Some(rules) = variant.environment.file_rules() {
        let folder = format!("{WORKSPACE}/{}", rules.folder);
        file["postStartCommand"] = json!(format!("compile-commands {}", word(folder.trim_end_matches("/."))));
    }
    format!("{file:#}\n")
}
