//! Every command, inventory and link in the manual.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::{CommandFactory, Parser};
use kubelift::cli::Cli;
use pulldown_cmark::{CodeBlockKind, Event, Options, Tag, TagEnd};

const BASE: &str =
    "cluster_name: k8s.example.com\nnodes: [{internal_address: 203.0.113.11, roles: [control-plane, worker]}]\n";
/// The files that the manual's inventories name.
const FILES: [(&str, &str); 7] = [
    ("authentication.yaml", "jwt: []"),
    ("motd", "Hello"),
    ("ceph-ok.sh", "true"),
    ("silence.sh", "true"),
    ("unsilence.sh", "true"),
    ("ca.pem", "-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n"),
    ("kupid.yaml", "{kind: PodSchedulingPolicy, metadata: {name: a}, spec: {podSelector: {}}}"),
];

#[derive(Default)]
struct Page {
    path: PathBuf,
    /// Each with its language.
    blocks: Vec<(String, String)>,
    spans: Vec<String>,
    links: Vec<String>,
    anchors: BTreeSet<String>,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let (source, mut text, mut language) = (fs::read_to_string(&path).unwrap(), String::new(), String::new());
        let mut page = Self { path, ..Self::default() };
        for event in pulldown_cmark::Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    (language, text) = (name.into_string(), String::new())
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Text(more) => text += &more,
                Event::Code(span) => {
                    text += &span;
                    page.spans.push(span.into_string());
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push((language.clone(), text.clone())),
                Event::End(TagEnd::Heading(_)) => {
                    let anchor =
                        text.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "");
                    page.anchors.insert(anchor);
                }
                _ => {}
            }
        }
        page
    }

    fn all() -> Vec<Self> {
        let docs = glob::glob("docs/*.md").unwrap().map(Result::unwrap);
        docs.chain(["README.md", "CHANGELOG.md"].map(PathBuf::from)).map(Self::read).collect()
    }

    /// What a reader types, or puts in a unit.
    fn command_lines(&self) -> Vec<String> {
        let of_block = |(language, text): &(String, String)| {
            let prefix = match language.as_str() {
                "sh" => "",
                "console" => "$ ",
                "ini" => "ExecStart=/usr/bin/",
                _ => return Vec::new(),
            };
            text.replace("\\\n", "").lines().filter_map(|line| Some(line.strip_prefix(prefix)?.to_owned())).collect()
        };
        self.blocks.iter().flat_map(of_block).collect()
    }
}

#[test]
fn every_command_line_parses() {
    let mut ours = 0;
    for line in Page::all().iter().flat_map(Page::command_lines) {
        assert!(Command::new("bash").args(["-nc", &line]).status().unwrap().success(), "{line}");
        let words = shlex::split(&line).unwrap();
        let commands = words.split(|word| matches!(word.as_str(), "|" | "&&") || word.starts_with('>'));
        for command in commands.filter(|words| words.first().is_some_and(|program| program == "kubelift")) {
            ours += 1;
            let error = Cli::try_parse_from(command).err().filter(clap::Error::use_stderr);
            assert!(error.is_none(), "{line}: {}", error.unwrap());
        }
    }
    assert!(ours > 40, "only {ours} were found");
}

#[test]
fn every_flag_in_the_text_belongs_to_its_command() {
    let mut cli = Cli::command();
    cli.build();
    for span in Page::all().into_iter().flat_map(|page| page.spans) {
        let words = span.strip_prefix("kubelift ").unwrap_or(&span).split([' ', '[', ']']);
        let command = words.clone().fold(&cli, |command, word| command.find_subcommand(word).unwrap_or(command));
        let is_ours = cli.find_subcommand(words.clone().next().unwrap()).is_some();
        assert!(is_ours || !span.starts_with("kubelift "), "{span}");
        for flag in words.filter_map(|word| word.strip_prefix("--")).filter(|_| is_ours) {
            assert!(command.get_arguments().any(|argument| argument.get_long() == Some(flag)), "{span}");
        }
    }
}

#[test]
fn every_inventory_is_valid_and_has_a_plan() {
    let dir = tempfile::tempdir().unwrap();
    FILES.iter().for_each(|(name, content)| fs::write(dir.path().join(name), content).unwrap());
    let blocks = Page::all().into_iter().flat_map(|page| page.blocks);
    let inventories = Vec::from_iter(blocks.filter(|(language, _)| language == "yaml"));
    assert!(inventories.len() > 10);
    for (_, text) in inventories {
        let base = if text.contains("cluster_name:") { "" } else { BASE };
        fs::write(dir.path().join("cluster.yaml"), format!("{base}{text}")).unwrap();
        for arguments in [&["config", "validate"][..], &["deploy", "--dry-run", "--offline"]] {
            let mut kubelift = Command::new(env!("CARGO_BIN_EXE_kubelift"));
            let output = kubelift.args(arguments).current_dir(&dir).env("MIRROR_PASSWORD", "a").output().unwrap();
            assert!(output.status.success(), "{text}\n{}", String::from_utf8_lossy(&output.stderr));
        }
    }
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() {
                page.path.clone()
            } else {
                page.path.parent().unwrap_or(Path::new("")).join(file)
            };
            if !path.exists() || !anchor.is_empty() && !Page::read(path).anchors.contains(anchor) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
