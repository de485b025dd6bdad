//! Who runs kubelift, and where.

/// A certificate's common name has at most 64 characters, including our prefix `kubelift:`.
const LONGEST_NAME: usize = 55;

pub fn operator() -> String {
    let variables = ["KUBELIFT_OPERATOR", "SUDO_USER", "USER", "LOGNAME"];
    let name = variables.iter().find_map(|variable| std::env::var(variable).ok().filter(|name| !name.is_empty()));
    name.unwrap_or("someone".into()).replace(char::is_control, "?").chars().take(LONGEST_NAME).collect()
}

pub fn machine() -> String {
    rustix::system::uname().nodename().to_string_lossy().replace(char::is_control, "?")
}
