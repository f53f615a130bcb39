//! CMake's language, as a row of commands.

use std::sync::LazyLock;

use regex::Regex;

pub struct Command {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<Argument>,
    pub line: usize,
}

#[derive(Clone)]
pub struct Argument {
    pub text: String,
    pub is_quoted: bool,
}

/// The start of a bracket argument or comment, a comment, a quoted argument, a parenthesis, or a word.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)#?\[=*\[|#[^\n]*|"(?:[^"\\]|\\.)*"|[()]|(?:[^\s()#"\\]|\\.)(?:[^\s()#"\\]|\\.|"[^"\n]*")*"#)
        .expect("the tests use this pattern")
});

/// What is not CMake is passed over.
pub fn parse(text: &str) -> Vec<Command> {
    let (mut commands, mut word, mut depth) = (Vec::<Command>::new(), "", 0usize);
    let (mut start, mut line) = (0, 1);
    while let Some(token) = TOKEN.find_at(text, start) {
        let (mut end, mut content, mut is_quoted) = (token.end(), token.as_str(), false);
        let opening = content.trim_start_matches('#');
        if opening.len() > 1 && opening.strip_prefix('[').is_some_and(|rest| rest.trim_start_matches('=') == "[") {
            let closing = opening.replace('[', "]");
            let length = text[end..].find(&closing).unwrap_or(text.len() - end);
            (content, is_quoted) = (&text[end..end + length], true);
            end = text.len().min(end + length + closing.len());
        } else if content.starts_with('"') {
            (content, is_quoted) = (&content[1..content.len() - 1], true);
        }
        line += text[start..end].matches('\n').count();
        start = end;
        if token.as_str().starts_with('#') {
            continue;
        }

        let before = depth;
        match content {
            "(" if !is_quoted => depth += 1,
            ")" if !is_quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        match (before, depth, commands.last_mut()) {
            (0, 0, _) => word = content,
            (0, ..) => {
                commands.push(Command { name: std::mem::take(&mut word).to_lowercase(), arguments: Vec::new(), line })
            }
            (_, 1.., Some(command)) => command.arguments.push(Argument { text: content.to_owned(), is_quoted }),
            _ => {}
        }
    }
    commands
}

/// Where the block goes on that the command at `start` opens or continues: at its end, or at one of `stops`.
pub fn next_in_block(commands: &[Command], start: usize, opener: &str, stops: &[&str]) -> usize {
    let mut depth = 0;
    for (index, Command { name, .. }) in commands.iter().enumerate().skip(start + 1) {
        let is_end = name.strip_prefix("end") == Some(opener);
        if depth == 0 && (is_end || stops.contains(&name.as_str())) {
            return index;
        }
        depth = depth + usize::from(name == opener) - usize::from(is_end);
    }
    commands.len()
}
