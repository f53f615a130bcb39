//! `init`, `doctor`, `schema` and `completions`.

use clap::{Args, CommandFactory as _, ValueEnum};
use clap_complete::Shell;

use super::args::{Cli, Output};
use super::report::{self, columns};
use super::table::printable;
use super::{Answer, proof};
use crate::build::GlobalContext;
use crate::build::engine::Engine;
use crate::manifest::settings::Settings;
use crate::ops;
use crate::ops::doctor::{Check, State};
use crate::render::schema;
use crate::types::digest::to_label;
use crate::types::error::{Error, Result};
use crate::types::name::Name;
use crate::types::text::verbatim;

#[derive(Args)]
pub struct InitArgs {
    /// The image's name
    #[arg(default_value = "app")]
    name: Name,
    /// Start a recipe from an archive instead
    #[arg(long, num_args = 2, value_names = ["NAME", "URL"], conflicts_with = "name")]
    pub recipe: Vec<String>,
}

#[derive(Args)]
pub struct DoctorArgs {
    /// The engine to check [default: the first that works]
    #[arg(long, value_enum, env = "ENVGEN_ENGINE")]
    engine: Option<Engine>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum File {
    /// images/NAME.toml
    Image,
    /// recipes/NAME/recipe.toml
    Recipe,
    /// envgen.toml
    Workspace,
}

pub fn init(gctx: &GlobalContext<'_>, args: &InitArgs) -> Result<Answer> {
    let (path, next) = if let [name, url, ..] = &args.recipe[..] {
        let (name, url) = (name.parse().map_err(Error::invalid)?, url.parse().map_err(Error::invalid)?);
        (
            ops::init::recipe(gctx, &name, &url)?,
            format!("add {name} = \"*\" to an image's [packages], and run `envgen lock`"),
        )
    } else {
        (ops::init::image(gctx, &args.name)?, "run `envgen lock` and `envgen test`".to_owned())
    };
    gctx.say(&format!("Wrote {path}. Read it, then {next}."));
    Ok(String::new().into())
}

pub fn doctor(gctx: &GlobalContext<'_>, args: &DoctorArgs) -> Result<Answer> {
    let checks = ops::doctor::doctor(gctx, args.engine)?;
    let rows = |Check { name, state, found, fix }: &Check| {
        let fix = fix.as_ref().map(|fix| vec![String::new(), String::new(), format!("fix: {}", printable(fix))]);
        [vec![to_label(state), name.clone(), printable(found)]].into_iter().chain(fix)
    };
    let text = columns(&checks.iter().flat_map(rows).collect::<Vec<_>>());
    let is_well = checks.iter().all(|check| check.state != State::Failed);
    Ok(proof::answer(gctx, is_well, args.output.json.then(|| report::json(&checks)), text))
}

pub fn schema(file: File) -> String {
    report::json(&match file {
        File::Image => schema::image(),
        File::Recipe => schema::recipe(),
        File::Workspace => schema::of::<Settings>(),
    })
}

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "envgen", &mut script);
    verbatim(&script).into_owned()
}
