//! Files on the operator's machine that the inventory names. Each is a secret unless the inventory says otherwise.

use std::path::{Path, PathBuf};

use crate::inventory::yaml::field::Field;
use crate::inventory::yaml::secrets::Secrets;
use crate::inventory::yaml::template::Templates;
use crate::manifest::{Outcome, Pipeline};
use crate::support::secrets::{OF_A_FILE, secret};

/// The largest that the hosts' probe reads back.
pub const LARGEST: usize = 4 << 20;
const PLACEHOLDERS: [&str; 2] = ["<secret:", "<captured:"];

pub struct Files {
    pub dir: PathBuf,
    pub secrets: Secrets,
    /// For files that kubectl applies.
    pub pipeline: Pipeline,
    templates: Templates,
}

impl Files {
    pub fn new(dir: &Path, templates: Templates, secrets: Secrets) -> Self {
        Self { dir: dir.to_owned(), templates, secrets, pipeline: Pipeline::default() }
    }

    /// A template, whose result is a secret.
    pub fn read(&mut self, field: &Field, path: &Path) -> Option<String> {
        let text = self.read_manifest(field, path, true, false)?.text;
        Some(self.conceal(text, true))
    }

    pub fn read_manifest(&self, field: &Field, path: &Path, is_template: bool, is_manifest: bool) -> Option<Outcome> {
        let text = crate::inventory::read_text(path).map_err(|errors| field.fail(errors)).ok()?.replace("\r\n", "\n");
        let rendered = if is_template { self.templates.render(&text) } else { Ok(text) };
        let text = rendered.map_err(|problem| field.fail(format!("{}, {problem}", path.display()))).ok()?;
        if text.len() > LARGEST || text.contains('\0') || PLACEHOLDERS.iter().any(|part| text.contains(part)) {
            return field
                .refuse(format!("{} must be text of up to 4 MiB, without a `<secret:…>` marker", path.display()));
        }
        Some(if is_manifest { self.pipeline.run(&text) } else { Outcome { text, ..Outcome::default() } })
    }

    /// A placeholder for the whole file, whose syntax is not ours to know. So also where it is said to be no secret,
    /// and holds one of the inventory's.
    pub fn conceal(&mut self, content: String, is_secret: bool) -> String {
        let mut known = self.secrets.iter().filter(|(name, _)| !name.starts_with(OF_A_FILE));
        let is_public = !is_secret
            && !known.any(|(_, secret)| content.contains(secret))
            && !PLACEHOLDERS.iter().any(|part| content.contains(part));
        if is_public {
            return content;
        }
        let name = format!("{OF_A_FILE}{}", self.secrets.len());
        self.secrets.insert(name.clone(), content);
        secret(&name)
    }
}
