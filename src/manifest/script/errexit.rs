//! Finds the failures that `set -e` would let pass.

use brush_parser::ast::{
    AndOr, AndOrList, Command, CompoundCommand, CompoundList, CompoundListItem, Pipeline, SeparatorOperator,
};

/// `is_used` says whether anything looks at the exit status of the list, which is that of its last command.
pub fn check_list(CompoundList(items): &CompoundList, is_used: bool) -> Result<(), String> {
    for (index, CompoundListItem(commands, separator)) in items.iter().enumerate() {
        let reads_status = |next: &CompoundListItem| reads_status(&next.0.first);
        let is_used =
            matches!(separator, SeparatorOperator::Async) || items.get(index + 1).map_or(is_used, reads_status);
        check_commands(commands, is_used)?;
    }
    Ok(())
}

fn check_commands(commands: &AndOrList, is_used: bool) -> Result<(), String> {
    let pipelines = pipelines(commands);
    let Some((last, earlier)) = pipelines.split_last() else { return Ok(()) };
    let lose =
        |command: &Pipeline, why: &str| Err(format!("the script would go on if `{}` failed, {why}", start(command)));
    if !is_used
        && let Some(AndOr::And(_)) = commands.additional.last()
        && let Some(lost) = earlier.iter().find(|pipeline| !is_harmless(pipeline))
    {
        let advice = "put the commands on lines of their own, or end their list with `|| exit`";
        return lose(lost, &format!("because bash ignores a failure before `&&`: {advice}"));
    }
    if !is_used && last.bang {
        return lose(last, "because bash ignores a failure after `!`: add `|| exit`");
    }
    let is_forgiven = matches!(commands.additional.last(), Some(AndOr::Or(_))) && matches!(&*start(last), "true" | ":");
    if !is_forgiven && let Some(lost) = earlier.iter().flat_map(|pipeline| &pipeline.seq).find_map(unchecked_in_group) {
        return lose(lost, "because `set -e` is off in a group before `&&` or `||`: join its commands with `&&`");
    }
    if start(last) == "wait" {
        return Err("a bare `wait` succeeds even if a job has failed: write `wait \"$pid\"` for each job".to_owned());
    }
    for (index, pipeline) in pipelines.iter().enumerate() {
        // Each part of a pipe is a subshell.
        let is_used = is_used || index < earlier.len() || pipeline.seq.len() > 1;
        for command in &pipeline.seq {
            match command {
                Command::Compound(compound, _) => check_compound(compound, is_used)?,
                Command::Function(function) => check_compound(&function.body.0, true)?,
                Command::Simple(_) | Command::ExtendedTest(..) => {}
            }
        }
    }
    Ok(())
}

/// `set -e` sees the status of a subshell, but not that of a block. A loop keeps only that of its last round.
fn check_compound(compound: &CompoundCommand, is_used: bool) -> Result<(), String> {
    match compound {
        CompoundCommand::Subshell(subshell) => check_list(&subshell.list, true),
        CompoundCommand::BraceGroup(group) => check_list(&group.list, is_used),
        CompoundCommand::IfClause(clause) => {
            check_list(&clause.then, is_used)?;
            clause.elses.iter().flatten().try_for_each(|branch| check_list(&branch.body, is_used))
        }
        CompoundCommand::CaseClause(clause) => {
            clause.cases.iter().flat_map(|case| &case.cmd).try_for_each(|list| check_list(list, is_used))
        }
        CompoundCommand::ForClause(clause) => check_list(&clause.body.list, false),
        CompoundCommand::ArithmeticForClause(clause) => check_list(&clause.body.list, false),
        CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
            check_list(&clause.1.list, false)
        }
        CompoundCommand::Arithmetic(_) | CompoundCommand::Coprocess(_) => Ok(()),
    }
}

fn group(command: &Command) -> Option<&[CompoundListItem]> {
    match command {
        Command::Compound(CompoundCommand::BraceGroup(group), _) => Some(&group.list.0),
        Command::Compound(CompoundCommand::Subshell(subshell), _) => Some(&subshell.list.0),
        _ => None,
    }
}

/// A command of a group that others follow whether it has failed or not.
fn unchecked_in_group(command: &Command) -> Option<&Pipeline> {
    let (_, earlier) = group(command)?.split_last()?;
    let unchecked = earlier.iter().filter(|item| !matches!(item.0.additional.last(), Some(AndOr::Or(_))));
    unchecked.map(|item| &item.0.first).find(|first| !is_harmless(first))
}

/// Whether it only asks a question, so that its failure is an answer, or only says something.
fn is_harmless(pipeline: &Pipeline) -> bool {
    match &pipeline.seq[..] {
        [Command::ExtendedTest(..) | Command::Compound(CompoundCommand::Arithmetic(_), _)] => true,
        [Command::Simple(command)] => match command.word_or_name.as_ref().map_or("", |name| &name.value) {
            "[" | "test" | "echo" | "printf" | "true" | ":" => true,
            "command" => command.suffix.as_ref().is_some_and(|words| words.to_string().starts_with("-v ")),
            _ => false,
        },
        [command] => {
            group(command).is_some_and(|items| items.iter().flat_map(|item| pipelines(&item.0)).all(is_harmless))
        }
        _ => false,
    }
}

/// Whether it acts on the status of the command before it.
fn reads_status(pipeline: &Pipeline) -> bool {
    match &*start(pipeline) {
        "exit" | "return" => true,
        text => text.contains("$?") && !text.starts_with("echo ") && !text.starts_with("printf "),
    }
}

fn pipelines(commands: &AndOrList) -> Vec<&Pipeline> {
    let later = commands.additional.iter().map(|(AndOr::And(next) | AndOr::Or(next))| next);
    [&commands.first].into_iter().chain(later).collect()
}

fn start(pipeline: &Pipeline) -> String {
    pipeline.to_string().lines().next().unwrap_or_default().chars().take(100).collect()
}
