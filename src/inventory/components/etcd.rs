//! etcd's flags.

use super::settings::{POSITIVE, Settings};
use super::values;
use crate::inventory::yaml::field::Field;
use crate::model::known::{Kind, Known};
use crate::model::{HostPort, NamedFile, Version, minors};

/// The minor version of etcd 3 that the control planes will run.
pub fn series(kubeadm: &Field, version: Version) -> u32 {
    let tag = kubeadm.tree.find(&["etcd", "local", "imageTag"]).as_text();
    tag.and_then(|tag| tag.split('.').nth(1)?.parse().ok()).unwrap_or(minors::etcd_series(version))
}

pub fn check(flags: &Settings) {
    flags.within(&["heartbeat-interval"], POSITIVE);
    flags.within(&["election-timeout"], 1.0..=50_000.0);
    flags.compare(("election-timeout", 1000.0), |a, b| a >= 5.0 * b, ("heartbeat-interval", 100.0), "at least 5 times");
    flags.one_of("auto-compaction-mode", &["periodic", "revision"]);
    let is_retention = |text: &str| text.parse::<u32>().is_ok() || values::seconds(text).is_some();
    flags.expect("auto-compaction-retention", is_retention, "a number, or a duration such as 8h");
    for (name, _) in flags.all().filter(|(name, _)| name.ends_with("-urls")) {
        let is_url = |url: &str| match url.split_once("://") {
            Some(("unix" | "unixs", _)) => true,
            Some(("http" | "https", address)) => address.parse::<HostPort>().is_ok_and(|it| {
                let may_bind = it.host.ip().is_some() || it.host.to_string() == "localhost";
                address.ends_with(&format!(":{}", it.port)) && (may_bind || !name.starts_with("listen-"))
            }),
            _ => false,
        };
        flags.expect_each(name, is_url, "a URL with an address and a port, such as http://0.0.0.0:2381");
    }
    for name in ["tls-min-version", "tls-max-version"] {
        flags.one_of(name, &["TLS1.2", "TLS1.3"]);
    }
    if flags.text("tls-min-version") == Some("TLS1.3") {
        flags.excludes("cipher-suites", "tls-min-version");
        flags.expect("tls-max-version", |text| text == "TLS1.3", "no less than tls-min-version");
    }
    let ciphers = Vec::from_iter(Known::of("etcd", Kind::Cipher, u32::MAX).names());
    flags.each_one_of("cipher-suites", &ciphers);
    flags.one_of("logger", &["zap"]);
    flags.one_of("log-level", &["debug", "info", "warn", "error", "dpanic", "panic", "fatal"]);
    flags.one_of("log-format", &["json", "console"]);
    flags.one_of("initial-cluster-state", &["new", "existing"]);
    let gateway =
        "kubelift backs etcd up and changes its members through its JSON gateway on port 2379; remove this flag";
    flags.refuse_if(flags.is_on("enable-grpc-gateway") == Some(false), "enable-grpc-gateway", gateway);
    flags.refuse_if(flags.has("listen-client-http-urls"), "listen-client-http-urls", gateway);
    let is_local = |url: &&str| {
        ["127.0.0.1", "[::1]", "localhost", "0.0.0.0", "[::]"].iter().any(|host| *url == format!("https://{host}:2379"))
    };
    let lacks_loopback =
        flags.items("listen-client-urls").is_some_and(|urls| !urls.is_empty() && !urls.iter().any(is_local));
    flags.refuse_if(
        lacks_loopback,
        "listen-client-urls",
        "the API server and kubelift connect to https://127.0.0.1:2379; add that URL",
    );
    flags.refuse_if(
        flags.has("wal-dir"),
        "wal-dir",
        "a restore would leave the old write-ahead log there, and etcd's pod has no volume for that directory; remove \
         this flag",
    );
    for name in ["discovery", "discovery-srv", "discovery-endpoints"] {
        flags.refuse_if(flags.has(name), name, "kubeadm names the members itself; remove this flag");
    }
}

/// The TLS files with which the API servers connect to an external etcd. kubeadm mounts these files.
pub fn client_files(kubeadm: &Field) -> Vec<NamedFile> {
    let named = |key: &str| {
        let path = kubeadm.tree.find(&["etcd", "external", key]).as_text().filter(|path| !path.is_empty())?.into();
        Some(NamedFile { program: "kube-apiserver", setting: format!("etcd.external.{key}"), path, is_shared: false })
    };
    ["caFile", "certFile", "keyFile"].into_iter().filter_map(named).collect()
}
