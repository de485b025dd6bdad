//! Files on the operator's machine that the inventory names. Each is a secret unless the inventory says otherwise.

use std::path::{Path, PathBuf};

use crate::inventory::yaml::derivation::{Failure, Rendered};
use crate::inventory::yaml::field::Field;
use crate::inventory::yaml::secrets::Secrets;
use crate::inventory::yaml::template::Templates;
use crate::manifest::{Outcome, Pipeline};
use crate::support::secrets::{FILE_SECRET_PREFIX, secret};

/// The size of the largest file that the host probe reads back.
pub const LARGEST: usize = 4 << 20;
const PLACEHOLDERS: [&str; 2] = ["<secret:", "<captured:"];

pub struct Files {
    pub dir: PathBuf,
    pub secrets: Secrets,
    /// For files that kubectl applies.
    pub pipeline: Pipeline,
    templates: Templates,
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub is_template: bool,
    /// kubectl applies it.
    pub is_manifest: bool,
    pub is_secret: bool,
}

impl Files {
    pub fn new(dir: &Path, templates: Templates, secrets: Secrets) -> Self {
        Self { dir: dir.to_owned(), templates, secrets, pipeline: Pipeline::default() }
    }

    /// Renders the file as a template, and treats the result as a secret.
    pub fn read(&mut self, field: &Field, path: &Path) -> Option<String> {
        Some(self.read_manifest(field, path, Reading { is_template: true, is_manifest: false, is_secret: true })?.text)
    }

    /// The outcome's text is a marker, if the file is a secret or uses one.
    pub fn read_manifest(&mut self, field: &Field, path: &Path, reading: Reading) -> Option<Outcome> {
        let text = crate::inventory::read_text(path).map_err(|errors| field.fail(errors)).ok()?.replace("\r\n", "\n");
        let rendered =
            if reading.is_template { self.templates.render(&text) } else { Ok(Rendered { text, is_secret: false }) };
        let Rendered { text, is_secret } = match rendered {
            Ok(rendered) => rendered,
            Err(Failure { problem, lacks_variable }) => {
                let problem = format!("{}, {problem}", path.display());
                let text = if lacks_variable { field.defer(problem) } else { field.refuse(problem)? };
                return Some(Outcome { text, ..Outcome::default() });
            }
        };
        if text.len() > LARGEST || text.contains('\0') || PLACEHOLDERS.iter().any(|part| text.contains(part)) {
            return field
                .refuse(format!("{} must be text of up to 4 MiB, without a `<secret:…>` marker", path.display()));
        }
        let outcome =
            if reading.is_manifest { self.pipeline.run(&text) } else { Outcome { text, ..Outcome::default() } };
        // The context lines of a diff could show a secret that a template filter has transformed.
        let changes = if is_secret { String::new() } else { outcome.changes };
        Some(Outcome { text: self.conceal(outcome.text, reading.is_secret || is_secret), changes, ..outcome })
    }

    /// The secrets, plus the environment variables that they derive from, so that those are masked in a host's output
    /// too. A variable is left out if `finalized` shows it anyway, as part of a name or a version: masking it would
    /// only make messages unreadable.
    pub fn into_secrets(mut self, finalized: &serde_json::Value) -> Secrets {
        let variables = self.templates.secret_variables();
        if !variables.is_empty() {
            let shown = finalized.to_string();
            self.secrets.extend(variables.into_iter().map(|(name, value)| (format!("env.{name}"), value)));
            let is_only_a_source = |name: &str| name.starts_with("env.") || name.starts_with("values.");
            self.secrets.retain(|name, value| !is_only_a_source(name) || !shown.contains(value.as_str()));
        }
        self.secrets
    }

    /// Replaces the whole content with a marker, because kubelift cannot find the secrets in a file of unknown syntax.
    /// A file that is declared public is replaced too if it contains one of the inventory's secrets.
    pub fn conceal(&mut self, content: String, is_secret: bool) -> String {
        let mut known = self.secrets.iter().filter(|(name, _)| !name.starts_with(FILE_SECRET_PREFIX));
        let is_public = !is_secret
            && !known.any(|(_, secret)| content.contains(secret))
            && !PLACEHOLDERS.iter().any(|part| content.contains(part));
        if is_public {
            return content;
        }
        let name = format!("{FILE_SECRET_PREFIX}{}", self.secrets.len());
        self.secrets.insert(name.clone(), content);
        secret(&name)
    }
}
