//! Keeps a template from overflowing the stack. Jinja compiles expressions, and prints and frees values, by recursion.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Output, State, Value};

/// The limit for one tag. A list's items do not nest, so each item is counted separately.
const MOST_TOKENS: usize = 1000;
const MOST_BRANCHES: usize = 1000;
const DEEPEST: usize = 100;
/// Enough for the deepest value that a loop can build before it runs out of fuel. Only the used part of the stack takes
/// memory.
const LARGE_STACK: usize = 1 << 30;
/// A template up to this length, without statements, fits on any stack.
const SHORT: usize = 200;

/// Refuses `template`, or runs `render` on a stack that is large enough for it.
pub fn guard<T: Send>(template: &str, render: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    if template.len() <= SHORT && !template.contains("{%") {
        return render();
    }
    measure(template)?;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(LARGE_STACK).spawn_scoped(scope, render);
        let thread = thread.map_err(|error| refusal(format!("cannot start a thread for this template: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(refusal("cannot render this template".into())))
    })
}

fn measure(template: &str) -> Result<(), Error> {
    // `open` holds the token count at each open bracket, because the bracket's contents nest below those tokens.
    let (mut open, mut tokens, mut branches) = (Vec::new(), 0, 0);
    // Tokenizer errors are left for the parser to report.
    for (token, span) in tokenize(template, false, SyntaxConfig::default()).map_while(Result::ok) {
        tokens += 1;
        match token {
            Token::VariableEnd | Token::BlockEnd => tokens = 0,
            Token::BracketOpen | Token::ParenOpen | Token::BraceOpen => open.push(tokens),
            Token::BracketClose | Token::ParenClose | Token::BraceClose => tokens = open.pop().unwrap_or(tokens),
            Token::Comma => tokens = open.last().copied().unwrap_or(tokens),
            Token::Ident("elif") => branches += 1,
            _ => {}
        }
        if tokens > MOST_TOKENS || branches > MOST_BRANCHES {
            let limits = format!("{MOST_TOKENS} parts in an expression, or {MOST_BRANCHES} of `elif`");
            return Err(refusal(format!(
                "on its line {}, the template exceeds the limit of {limits}",
                span.start_line
            )));
        }
    }
    Ok(())
}

pub fn print(output: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    check(value)?;
    minijinja::escape_formatter(output, state, value)
}

pub fn check(value: &Value) -> Result<(), Error> {
    fn fits(value: &Value, levels: usize) -> bool {
        let is_map = value.kind() == ValueKind::Map;
        if !is_map && !matches!(value.kind(), ValueKind::Seq) {
            return true;
        }
        let inner = |item: Value| if is_map { value.get_item(&item).unwrap_or_default() } else { item };
        levels > 0 && value.try_iter().into_iter().flatten().all(|item| fits(&inner(item), levels - 1))
    }
    if fits(value, DEEPEST) { Ok(()) } else { Err(refusal(format!("a value is nested deeper than {DEEPEST} levels"))) }
}

fn refusal(problem: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, problem)
}
