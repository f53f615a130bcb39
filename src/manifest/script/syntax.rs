//! Parses a script, within the bounds of the parser.

use brush_parser::ast::CompoundList;
use brush_parser::{ParserOptions, Token, parse_tokens, uncached_tokenize_str};

/// The parser's time can double with each parenthesis and block, and its stack grows with each substitution.
const MAX_NESTING: usize = 16;

/// The parser knows most of bash, not all. A script that it cannot read is left to bash only if it has no `&&`.
pub fn parse(text: &str) -> Result<CompoundList, String> {
    check_depth((0..text.len()).filter_map(|at| text.get(at..)), |rest| {
        i8::from(["$(", "${", "$["].iter().any(|open| rest.starts_with(open)))
            - i8::from(rest.starts_with([')', '}', ']']))
    })?;
    let options = ParserOptions::default();
    let program = match uncached_tokenize_str(text, &options.tokenizer_options()) {
        Ok(mut tokens) => {
            check_nesting(&tokens)?;
            for token in &mut tokens {
                // Before `>`, the parser would panic on a number that is too large for a file descriptor.
                if let Token::Word(word, _) = token
                    && word.len() > 9
                    && word.bytes().all(|byte| byte.is_ascii_digit())
                {
                    word.truncate(9);
                }
            }
            parse_tokens(&tokens, &options).map_err(|error| error.to_string())
        }
        Err(error) => Err(error.to_string()),
    };
    match program {
        Ok(program) => Ok(CompoundList(program.complete_commands.into_iter().flat_map(|line| line.0).collect())),
        Err(_) if !text.contains("&&") => Ok(CompoundList(Vec::new())),
        Err(why) => Err(format!(
            "envgen cannot tell whether this script would lose a failure before `&&` ({why}): correct the syntax, or \
             move that part into a file and run the file"
        )),
    }
}

fn check_nesting(tokens: &[Token]) -> Result<(), String> {
    let words = || tokens.iter().map(Token::to_str);
    check_depth(words(), |word| i8::from(word == "(") - i8::from(word == ")"))?;
    check_depth(words(), |word| if word == "!" { 1 } else { i8::MIN })?;
    check_depth(words(), |word| match word {
        "{" | "if" | "do" | "case" => 1,
        "}" | "fi" | "done" | "esac" => -1,
        _ => 0,
    })
}

/// `step` says by how much a piece changes the depth.
fn check_depth<'a>(pieces: impl Iterator<Item = &'a str>, step: fn(&str) -> i8) -> Result<(), String> {
    let mut depth = 0_usize;
    for piece in pieces {
        depth = depth.saturating_add_signed(step(piece).into());
        if depth > MAX_NESTING {
            return Err(format!(
                "the script nests more than {MAX_NESTING} deep: move that part into a file, and run it"
            ));
        }
    }
    Ok(())
}
