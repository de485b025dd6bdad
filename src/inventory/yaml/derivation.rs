//! Tracks what each template reads, because any value derived from the environment or from a secret is a secret too.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::Value;

/// A template's output.
#[derive(Clone)]
pub struct Rendered {
    pub text: String,
    pub is_secret: bool,
}

#[derive(Clone)]
pub struct Failure {
    pub problem: String,
    /// The cause is an unset environment variable. A command that does not use this value can still run.
    pub lacks_variable: bool,
}

#[derive(Clone, Default)]
pub struct Tracer(Arc<Mutex<Traces>>);

#[derive(Default)]
struct Traces {
    /// A stack: the template being rendered is last, after the templates that wait for its value.
    templates: Vec<Trace>,
    secret_variables: BTreeMap<String, String>,
}

#[derive(Default)]
struct Trace {
    /// A statement can keep a secret in a variable of its own, and print it later.
    has_statements: bool,
    secrets: Vec<Secret>,
    /// How many of `secrets` were read by expressions before the current one.
    printed: usize,
    /// The last value passed to the `public` filter, unless a secret has been read since.
    published: Option<Value>,
    lacks_variable: bool,
}

struct Secret {
    text: String,
    variable: Option<String>,
}

impl From<String> for Failure {
    fn from(problem: String) -> Self {
        Self { problem, lacks_variable: false }
    }
}

impl Tracer {
    pub fn trace(&self, template: &str, render: impl FnOnce() -> Result<String, String>) -> Result<Rendered, Failure> {
        self.traces().templates.push(Trace { has_statements: template.contains("{%"), ..Trace::default() });
        let result = render();
        let mut traces = self.traces();
        let Trace { secrets, lacks_variable, .. } = traces.templates.pop().unwrap_or_default();
        let variables = secrets.iter().filter_map(|secret| Some((secret.variable.clone()?, secret.text.clone())));
        traces.secret_variables.extend(variables);
        result.map(|text| Rendered { text, is_secret: !secrets.is_empty() }).map_err(|problem| {
            let quotes_a_secret = secrets.iter().any(|secret| problem.contains(&secret.text));
            Failure { problem: if quotes_a_secret { WITHHELD.into() } else { problem }, lacks_variable }
        })
    }

    /// The environment variables that templates have read and not made public, by name.
    pub fn secret_variables(&self) -> BTreeMap<String, String> {
        self.traces().secret_variables.clone()
    }

    pub fn reads_secret(&self, text: &str, variable: Option<&str>) {
        self.with_current(|trace| {
            let secret = Secret { text: text.into(), variable: variable.map(str::to_owned) };
            trace.secrets.extend(Some(secret).filter(|_| !text.is_empty()));
            trace.published = None;
        });
    }

    pub fn lacks_variable(&self) {
        self.with_current(|trace| trace.lacks_variable = true);
    }

    /// The `public` filter. It declassifies the secret passed to it. As the last filter of an expression, it
    /// declassifies the whole expression.
    pub fn publishes(&self, value: &Value) {
        self.with_current(|trace| {
            if trace.secrets.len() > trace.printed {
                trace.secrets.pop_if(|secret| secret.text == value.to_string());
            }
            trace.published = Some(value.clone());
        });
    }

    pub fn prints(&self, value: &Value) {
        self.with_current(|trace| {
            if trace.published.take().is_some_and(|published| published == *value) && !trace.has_statements {
                trace.secrets.truncate(trace.printed);
            }
            (trace.printed, trace.lacks_variable) = (trace.secrets.len(), false);
        });
    }

    fn with_current(&self, change: impl FnOnce(&mut Trace)) {
        self.traces().templates.last_mut().map(change);
    }

    fn traces(&self) -> MutexGuard<'_, Traces> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Replaces an error message that would quote a secret.
pub const WITHHELD: &str = "not accepted, and the reason would quote a secret; to see the reason, add `| public`";
