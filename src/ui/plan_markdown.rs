//! A plan as Markdown, for a comment on a pull request. Text from users and hosts goes in code blocks, so that it is
//! never rendered as markup.

use super::plan_text;
use crate::plan::Plan;

/// GitHub limits a comment to 65,536 characters.
const LONGEST: usize = 60_000;

pub fn plan(plan: &Plan, verbose: bool) -> String {
    let summary = plan.summary.replace(char::is_control, " ");
    let quote = backticks(&summary, 1);
    let mut text = format!("### {quote} {summary} {quote}\n");
    for (title, body) in plan_text::overview(plan, verbose).iter().filter(|(_, body)| !body.is_empty()) {
        text += &format!("\n**{title}**\n\n{}", code(body, LONGEST / 6));
    }
    if plan.is_refused() {
        return text + "\n**The plan is refused.**\n";
    }
    if plan.jobs.is_empty() {
        return text + "\nNothing to do.\n";
    }
    let steps = code(plan_text::work(plan, verbose).trim_start(), LONGEST.saturating_sub(text.len()));
    format!("{text}\n<details><summary>{}</summary>\n\n{steps}\n</details>\n", plan_text::size(plan))
}

/// A code block with as many whole lines of `text` as fit into `room` bytes.
fn code(text: &str, room: usize) -> String {
    let end = if text.len() <= room {
        text.len()
    } else {
        text[..text.floor_char_boundary(room)].rfind('\n').map_or(0, |at| at + 1)
    };
    let (kept, rest) = text.split_at(end);
    let fence = backticks(kept, 3);
    let note = (!rest.is_empty())
        .then(|| format!("\n{} more lines do not fit into a comment. `-o text` prints all.\n", rest.lines().count()));
    format!("{fence}text\n{kept}{fence}\n{}", note.unwrap_or_default())
}

/// A run of backticks longer than any in `text`, so that `text` cannot close the code block.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(at_least.max(longest + 1))
}

#[cfg(test)]
mod tests {
    use super::code;

    #[test]
    fn no_text_ends_its_code_block_and_a_long_one_is_cut_between_lines() {
        assert_eq!(code("````\n</details>\n", 99), "`````text\n````\n</details>\n`````\n");
        assert!(code("a\néé\nc\n", 5).starts_with("```text\na\n```\n\n2 more lines"));
    }
}
