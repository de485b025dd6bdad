//! A login as ssh's arguments.

use std::path::Path;

use crate::model::Login;
use crate::support::shell;

/// The command with which an operator reaches the node.
pub fn login_line(login: &Login) -> String {
    format!("ssh {}", shell::join(arguments(login, &[])))
}

/// ssh does not pass its options on to the ssh that connects to a gateway, so `for_gateway` lists them again.
pub fn arguments(login: &Login, for_gateway: &[&str]) -> Vec<String> {
    let proxy = |gateway: &Login| {
        let options = for_gateway.iter().flat_map(|option| ["-o", option]).map(str::to_owned);
        let words = shell::join(options.chain(arguments(gateway, &[]))).replace('%', "%%");
        format!("ProxyCommand=ssh -W '[%h]:%p' {words}")
    };
    let literal = |path: &Path| {
        let escaped = path.to_string_lossy().replace('%', "%%").replace('\\', "\\\\").replace('"', "\\\"");
        if escaped.contains([' ', '\t', '\'', '#', '\\']) { format!("\"{escaped}\"") } else { escaped }
    };
    let options = [
        ("-o", login.gateway.as_deref().map(proxy)),
        ("-l", login.username.clone()),
        ("-p", login.port.map(|port| port.to_string())),
        ("-o", login.keyfile.as_deref().map(|path| format!("IdentityFile={}", literal(path)))),
        ("-o", login.keyfile.as_ref().map(|_| "IdentitiesOnly=yes".to_owned())),
        ("-o", login.known_hosts.as_deref().map(|path| format!("UserKnownHostsFile={}", literal(path)))),
    ];
    let given = options.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
    given.flatten().chain([login.host.to_string()]).collect()
}
