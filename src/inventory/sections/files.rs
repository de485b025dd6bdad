//! Files on the operator's machine that the inventory names.

use std::path::{Path, PathBuf};

use crate::inventory::yaml::field::Field;
use crate::inventory::yaml::secrets::Secrets;
use crate::inventory::yaml::template::Templates;
use crate::manifest::{Outcome, Pipeline, identities};

/// The largest that the hosts' probe reads back.
const LARGEST: usize = 4 << 20;
const TELLTALES: [&str; 3] = ["PRIVATE KEY-----", "auth_pass", "stats auth"];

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

    pub fn read(&mut self, field: &Field, path: &Path, is_template: bool) -> Option<String> {
        Some(self.read_manifest(field, path, is_template, false)?.0)
    }

    /// A file that may hold a secret becomes one as a whole, because its syntax is not ours to know.
    pub fn read_manifest(
        &mut self,
        field: &Field,
        path: &Path,
        is_template: bool,
        is_manifest: bool,
    ) -> Option<(String, Outcome)> {
        let text = crate::inventory::read_text(path).map_err(|errors| field.fail(errors)).ok()?.replace("\r\n", "\n");
        let rendered = if is_template { self.templates.render(&text) } else { Ok(text.clone()) };
        let content = rendered.map_err(|problem| field.fail(format!("{}, {problem}", path.display()))).ok()?;
        if content.len() > LARGEST || ["\0", "<secret:", "<captured:"].iter().any(|part| content.contains(part)) {
            return field
                .refuse(format!("{} must be text of up to 4 MiB, without a `<secret:…>` marker", path.display()));
        }
        let mut outcome =
            if is_manifest { self.pipeline.run(&content) } else { Outcome { text: content, ..Outcome::default() } };
        let content = std::mem::take(&mut outcome.text);
        let reads_environment = is_template && (text.contains("env.") || text.contains("env["));
        let names_a_secret =
            is_template && self.secrets.keys().any(|name| text.contains(name.rsplit('.').next().unwrap_or(name)));
        let holds_a_secret = identities(&content).iter().any(|(_, kind, _)| kind == "Secret")
            || self.secrets.values().any(|secret| content.contains(secret));
        if !(reads_environment
            || names_a_secret
            || holds_a_secret
            || TELLTALES.iter().any(|word| content.contains(word)))
        {
            return Some((content, outcome));
        }
        let name = format!("file-{}", self.secrets.len());
        self.secrets.insert(name.clone(), content);
        Some((format!("<secret:{name}>"), outcome))
    }
}
