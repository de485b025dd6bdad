//! `username`, `password`, `ca_file` and `allow_http`, of the mirror or of a chart.

use std::path::Path;

use crate::inventory::yaml::field::Field;
use crate::model::Access;

pub const ALLOW_HTTP: &str = "allow_http";
pub const KEYS: [&str; 4] = ["username", "password", "ca_file", ALLOW_HTTP];
pub const LOGIN: &str = "anyone on the way could read the login";

/// Whether `section` allows plain HTTP. If not, reports `danger` as an error that stops every command that downloads.
pub fn check_http(section: &Field, danger: &str) -> bool {
    let is_allowed = section.get(ALLOW_HTTP).flag() == Some(true);
    if !is_allowed {
        section.unsafe_to_download(format!("over plain HTTP, {danger}; use https://, or set `{ALLOW_HTTP}: true`"));
    }
    is_allowed
}

/// `key` is the key in `section` that holds the chart's address.
pub fn of_chart(section: &Field, key: &'static str, dir: &Path) -> Access {
    read(section, section.get(key).revealed().is_some_and(|url| url.starts_with("http://")), dir)
}

/// Drops a login that may not be sent over plain HTTP, so that no probe sends it either.
pub fn read(section: &Field, is_plain_http: bool, dir: &Path) -> Access {
    let [username, password, ca_file, allow_http] = KEYS.map(|key| section.get(key));
    let allows_http = allow_http.flag() == Some(true);
    let may_log_in = !is_plain_http || !password.is_set() || check_http(section, LOGIN);
    if username.is_set() != password.is_set() {
        username.clone().required("a login has a username and a password");
        password.clone().required("a login has a username and a password");
    }
    let is_name = |text: &str| !text.is_empty() && !text.contains(|c: char| c.is_control() || ":\"\\".contains(c));
    let username = username.text_if(is_name, "a user's name, without `:`, `\"` or `\\`");
    let password = password
        .text_if(|_| password.is_secret(), "a password as text; put the value in quotes")
        .filter(|_| may_log_in);
    let authority = ca_file.local_path(dir).and_then(|path| match crate::inventory::read_text(&path) {
        Ok(text) if text.contains("PRIVATE KEY") => {
            ca_file.refuse("this file holds a private key; give a file with only the certificate")
        }
        Ok(text) if text.contains("-----BEGIN CERTIFICATE-----") && !text.contains('<') => Some(text),
        Ok(_) => ca_file.refuse("expected a certificate in PEM, which has a line `-----BEGIN CERTIFICATE-----`"),
        Err(errors) => ca_file.refuse(errors),
    });
    Access {
        login: username.zip(password).map(|(name, password)| (name.into(), password.into())),
        authority,
        allows_http,
    }
}
