//! Renders the Jinja templates among the values. Each is rendered once, when first needed, so order does not matter.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};

use super::derivation::{Failure, Rendered, Tracer};
use super::encoding::LARGEST_FILE;
use super::{nesting, secrets};
use crate::model::Version;
use crate::support::yaml::error::InventoryError;
use crate::support::yaml::tree::{Kind, Step, Tree, dotted, is_template, truth};

const LONGEST_CHAIN: usize = 16;
const FUEL: u64 = 500_000;
const ALL_FUEL: u64 = 5_000_000;

/// Renders templates with the merged inventory as their context.
pub struct Templates(Arc<Renderer>);

#[derive(Default)]
pub struct Results {
    pub errors: Vec<InventoryError>,
    /// The values that need an unset variable and that only some commands use, by the name of their placeholder.
    pub unset: BTreeMap<String, InventoryError>,
    /// The paths of the values that were derived from a secret.
    pub derived_from_secrets: HashSet<String>,
}

impl Templates {
    pub fn new(tree: &Tree) -> Self {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut root = tree.clone();
        crate::inventory::sections::endpoint::show_to_templates(&mut root);
        let tracer = Tracer::default();
        Self(Arc::new(Renderer {
            root,
            jinja: environment(&tracer),
            variables: Value::from_object(Variables { values: variables.collect(), tracer: tracer.clone() }),
            tracer,
            progress: Mutex::default(),
        }))
    }

    /// For a file that the inventory names.
    pub fn render(&self, text: &str) -> Result<Rendered, Failure> {
        let with_line = |error: Error| format!("line {}: {}", error.line().unwrap_or(1), explain(error));
        let render = || self.0.jinja.render_str(text, Value::from_object(Place::root(&self.0)));
        self.0.tracer.trace(text, || nesting::guard(text, render).map_err(with_line))
    }

    pub fn secret_variables(&self) -> BTreeMap<String, String> {
        self.0.tracer.secret_variables()
    }

    /// Replaces each template with its result, or with [`Kind::Broken`]. Errors in the defaults have no line number.
    pub fn render_all(&self, tree: &mut Tree) -> Results {
        let mut results = Results::default();
        tree.walk(&mut Vec::new(), &mut |path, tree| {
            if !tree.is_template() {
                return;
            }
            let place = path.iter().try_fold(Place::root(&self.0), |place, step| place.child(*step));
            match place.map(|place| place.rendered()) {
                Some(Ok(Rendered { text, is_secret })) => {
                    results.derived_from_secrets.extend(is_secret.then(|| dotted(path)));
                    tree.kind = Kind::Scalar { text, plain: false };
                }
                Some(Err(Failure { problem, lacks_variable })) => {
                    let text = tree.as_text().filter(|text| secrets::may_show(path, text)).map(str::to_owned);
                    let error = InventoryError { line: tree.line(), path: dotted(path), text, problem };
                    match secrets::placeholder_for_unset(path).filter(|_| lacks_variable) {
                        Some((name, stand_in)) => {
                            results.unset.insert(name, error);
                            tree.kind = stand_in;
                        }
                        None => {
                            results.errors.push(error);
                            tree.kind = Kind::Broken;
                        }
                    }
                }
                None => {}
            }
        });
        results
    }
}

/// Makes text that only looks like a template render as itself.
pub fn escape(value: &mut serde_json::Value) {
    use serde_json::Value::{Array, Object, String};
    match value {
        String(text) if is_template(text) && text.contains("endraw") => *text = text.replace('{', "{{ '{' }}"),
        String(text) if is_template(text) => *text = format!("{{% raw %}}{text}{{% endraw %}}"),
        Array(items) => items.iter_mut().for_each(escape),
        Object(entries) => entries.values_mut().for_each(escape),
        _ => {}
    }
}

struct Renderer {
    root: Tree,
    jinja: Environment<'static>,
    variables: Value,
    tracer: Tracer,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    results: HashMap<Vec<usize>, Result<Rendered, Failure>>,
    /// The templates that wait for the one being rendered.
    chain: Vec<Vec<usize>>,
    bytes: usize,
    steps: u64,
}

/// A value of the inventory, as templates see it.
struct Place {
    renderer: Arc<Renderer>,
    indices: Vec<usize>,
}

impl Place {
    fn root(renderer: &Arc<Renderer>) -> Place {
        Place { renderer: renderer.clone(), indices: Vec::new() }
    }

    fn tree(&self) -> &Tree {
        self.path_from_root().last().map_or(&self.renderer.root, |(_, tree)| tree)
    }

    /// Each step from the root, and where it leads.
    fn path_from_root(&self) -> impl Iterator<Item = (Step<'_>, &Tree)> {
        self.indices.iter().scan(&self.renderer.root, |tree, &index| {
            let (step, child) = match &tree.kind {
                Kind::List(items) => (Step::Index(index), items.get(index)?),
                Kind::Map(entries) => entries.get_index(index).map(|(key, value)| (Step::Key(key), value))?,
                _ => return None,
            };
            *tree = child;
            Some((step, child))
        })
    }

    fn child(&self, step: Step) -> Option<Place> {
        let index = match (&self.tree().kind, step) {
            (Kind::Map(entries), Step::Key(key)) => entries.get_index_of(key)?,
            (Kind::List(items), Step::Index(index)) if index < items.len() => index,
            _ => return None,
        };
        Some(Place { renderer: self.renderer.clone(), indices: [&self.indices[..], &[index]].concat() })
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.renderer.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn rendered(&self) -> Result<Rendered, Failure> {
        let mut progress = self.progress();
        if let Some(result) = progress.results.get(&self.indices) {
            return result.clone();
        } else if progress.chain.contains(&self.indices) {
            return Err("templates refer to each other in a cycle; give one of them a plain value".to_owned().into());
        } else if progress.chain.len() >= LONGEST_CHAIN {
            return Err(
                format!("more than {LONGEST_CHAIN} templates wait for each other's values; shorten the chain").into()
            );
        } else if progress.steps > ALL_FUEL || progress.bytes > LARGEST_FILE {
            return Err("not rendered, because other templates failed or exceeded the limit".to_owned().into());
        }
        progress.chain.push(self.indices.clone());
        drop(progress);

        let (text, mut steps) = (self.tree().as_text().unwrap_or_default(), 0);
        let mut result = self.renderer.tracer.trace(text, || {
            let done = nesting::guard(text, || {
                let context = Value::from_object(Place::root(&self.renderer));
                let done = self.renderer.jinja.template_from_str(text)?.render_captured(context)?;
                Ok((done.state().fuel_levels().map_or(0, |(used, _)| used), done.into_output()))
            });
            steps = match &done {
                Ok((steps, _)) => *steps,
                Err(error) if error.kind() == ErrorKind::OutOfFuel => FUEL,
                Err(_) => FUEL / 10,
            };
            done.map(|(_, text)| text).map_err(explain)
        });

        let mut progress = self.progress();
        progress.chain.pop();
        progress.bytes += result.as_ref().map_or(0, |rendered| rendered.text.len());
        if progress.bytes > LARGEST_FILE {
            result = Err("templates give more than the limit of 16 MiB of text".to_owned().into());
        }
        progress.steps += steps;
        if progress.steps > ALL_FUEL && result.is_ok() {
            result = Err(format!("templates take more than the limit of {ALL_FUEL} steps in all").into());
        }
        progress.results.insert(self.indices.clone(), result.clone());
        result
    }

    fn note_reading(&self, text: &str, derives_from_a_secret: bool) {
        let (mut tree, mut path, mut is_below_a_secret) = (&self.renderer.root, Vec::new(), false);
        for (step, child) in self.path_from_root() {
            is_below_a_secret |= secrets::hides(&path, tree, step);
            path.push(step);
            tree = child;
        }
        if is_below_a_secret || secrets::is_secret(&path, text, derives_from_a_secret) {
            self.renderer.tracer.reads_secret(text, None);
        }
    }

    fn into_value(self) -> Value {
        let tree = self.tree();
        match &tree.kind {
            Kind::List(_) | Kind::Map(_) => Value::from_object(self),
            Kind::Null | Kind::Broken => Value::UNDEFINED,
            Kind::Scalar { .. } if tree.is_template() => match self.rendered() {
                Ok(Rendered { text, is_secret }) => {
                    self.note_reading(&text, is_secret);
                    text.into()
                }
                Err(Failure { problem, lacks_variable }) => {
                    if lacks_variable {
                        self.renderer.tracer.lacks_variable();
                    }
                    failure(problem).into()
                }
            },
            Kind::Scalar { text, .. } => {
                self.note_reading(text, false);
                // A number that would print differently, such as 1.30, stays text.
                match tree.to_json() {
                    serde_json::Value::Bool(flag) => flag.into(),
                    serde_json::Value::Number(n) if n.to_string() == *text => minijinja::value::Serde(n).into(),
                    _ => text.into(),
                }
            }
        }
    }
}

impl Object for Place {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if matches!(self.tree().kind, Kind::List(_)) { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str() {
            Some("env") if self.indices.is_empty() => Some(self.renderer.variables.clone()),
            Some(key) => self.child(Step::Key(key)).map(Place::into_value),
            None => self.child(Step::Index(key.as_usize()?)).map(Place::into_value),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &self.tree().kind {
            Kind::List(items) => Enumerator::Seq(items.len()),
            Kind::Map(entries) => Enumerator::Values(entries.keys().map(Value::from).collect()),
            _ => Enumerator::Empty,
        }
    }
}

/// The `env` object that templates see.
struct Variables {
    values: BTreeMap<String, String>,
    tracer: Tracer,
}

impl Object for Variables {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let value = self.values.get(key.as_str()?);
        match value {
            Some(text) => self.tracer.reads_secret(text, key.as_str()),
            None => self.tracer.lacks_variable(),
        }
        value.map(Value::from)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.values.keys().map(Value::from).collect())
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("env")
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.indices.fmt(f)
    }
}

fn explain(error: Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::UndefinedError, _) => {
            "uses an undefined name or an unset environment variable; set it, or add `| default(…)`".into()
        }
        (ErrorKind::OutOfFuel, _) => format!("takes more than the limit of {FUEL} template steps"),
        (ErrorKind::InvalidOperation, Some(detail)) => detail.into(),
        (kind, detail) => format!(
            "{kind}: {}; to keep braces as text, put them between {{% raw %}} and {{% endraw %}}",
            detail.unwrap_or("in this template")
        ),
    }
}

fn failure(problem: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, problem.to_string())
}

/// Jinja with KubeMarine's filters and tests, and Python's string methods.
fn environment(tracer: &Tracer) -> Environment<'static> {
    let mut jinja = Environment::new();
    if let Ok(syntax) = SyntaxConfig::builder().keep_trailing_newline(true).build() {
        jinja.set_syntax(syntax);
    }
    jinja.set_debug(false);
    jinja.set_fuel(Some(FUEL));
    jinja.set_recursion_limit(64);
    let (printing, publishing) = (tracer.clone(), tracer.clone());
    jinja.set_formatter(move |output, state, value| {
        nesting::print(output, state, value).inspect(|()| printing.prints(value))
    });
    jinja.add_filter("public", move |value: Value| {
        publishing.publishes(&value);
        value
    });
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);

    let address = |text: &str| text.split('/').next().unwrap_or_default().to_owned();
    let version = |text: &str| text.parse::<Version>().map_err(failure);
    let is_true = |value: Value| truth(&value.to_string()).ok_or_else(|| failure("expected true or false"));
    let has_role = |node: &Value, role: &Value| {
        node.get_attr("roles").and_then(|roles| Ok(roles == *role || roles.try_iter()?.any(|held| held == *role)))
    };
    jinja.add_filter("isipv4", move |text: &str| address(text).parse::<Ipv4Addr>().is_ok());
    jinja.add_filter("isipv6", move |text: &str| address(text).parse::<Ipv6Addr>().is_ok());
    jinja.add_filter("majorversion", move |text: &str| version(text).map(|v| format!("v{}", v.major)));
    jinja.add_filter("minorversion", move |text: &str| version(text).map(|v| format!("v{}.{}", v.major, v.minor)));
    jinja.add_filter("versionkey", move |text: &str| version(text).map(|v| vec![v.major, v.minor, v.patch]));
    jinja.add_filter("b64encode", |text: &str| BASE64.encode(text));
    jinja.add_filter("b64decode", |text: &str| {
        String::from_utf8(BASE64.decode(text).map_err(failure)?).map_err(failure)
    });
    jinja.add_filter("url_quote", minijinja::filters::urlencode);
    jinja.add_filter("toyaml", |value: Value| {
        nesting::check(&value)?;
        serde_json::to_value(&value).map(|json| crate::support::yaml::emit(&json)).map_err(failure)
    });
    jinja.add_filter("is_true", is_true);
    jinja.add_filter("is_false", move |value: Value| is_true(value).map(|flag| !flag));
    jinja.add_test("has_role", has_role);
    jinja.add_test("has_roles", move |node: &Value, roles: Vec<Value>| {
        roles.iter().any(|role| has_role(node, role).unwrap_or(false))
    });
    jinja
}
