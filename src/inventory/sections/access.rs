//! `username`, `password` and `ca_file`, of the mirror or of a chart.

use std::path::Path;

use crate::inventory::yaml::field::Field;
use crate::model::Access;

pub const KEYS: [&str; 3] = ["username", "password", "ca_file"];

pub fn read(section: &Field, dir: &Path) -> Access {
    let [username, password, ca_file] = KEYS.map(|key| section.get(key));
    if username.is_set() != password.is_set() {
        username.clone().required("a login has a username and a password");
        password.clone().required("a login has a username and a password");
    }
    let is_name = |text: &str| !text.is_empty() && !text.contains(|c: char| c.is_control() || ":\"\\".contains(c));
    let username = username.text_if(is_name, "a user's name, without `:`, `\"` or `\\`");
    let password = password.text_if(|text| text.starts_with("<secret:"), "a password; put this one in quotes");
    let authority = ca_file.local_path(dir).and_then(|path| match crate::inventory::read_text(&path) {
        Ok(text) if text.contains("PRIVATE KEY") => ca_file.refuse("this file holds a key; give the certificate alone"),
        Ok(text) if text.contains("-----BEGIN CERTIFICATE-----") && !text.contains('<') => Some(text),
        Ok(_) => ca_file.refuse("expected a certificate in PEM, which has a line `-----BEGIN CERTIFICATE-----`"),
        Err(errors) => ca_file.refuse(errors),
    });
    Access { login: username.zip(password).map(|(name, password)| (name.into(), password.into())), authority }
}
