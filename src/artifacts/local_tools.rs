//! Runs curl, kubeadm and Helm on the operator's machine. Downloads try the inventory's source first and then upstream,
//! because the mirror may not be filled yet.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::origins;
use crate::action::addons::helm;
use crate::action::host::{containerd_config, images};
use crate::model::{Access, Addon, Chart, Cluster};
use crate::support::digest::Digest;
use crate::support::secrets::{self, Secrets};
use crate::support::shell::Script;
use crate::support::yaml;

pub struct LocalTools<'a> {
    cluster: &'a Cluster,
    dir: TempDir,
}

impl<'a> LocalTools<'a> {
    pub fn new(cluster: &'a Cluster) -> Result<Self> {
        Ok(Self { cluster, dir: tempfile::tempdir()? })
    }

    /// Downloads the checksum file at `url`, and returns `sha256:HEX`.
    pub fn checksum(&self, url: &str) -> Result<String> {
        let file = self.dir.path().join("checksum");
        self.download(url, &file)?;
        let hex: String = fs::read_to_string(file)?.chars().take_while(char::is_ascii_hexdigit).collect();
        ensure!(hex.len() == 64, "{url} holds no SHA-256");
        Ok(format!("sha256:{hex}"))
    }

    /// Writes the file atomically, and only if it matches the checksum. An existing file that matches is kept.
    pub fn download_checked(&self, url: &str, checksum: Option<&str>, to: &Path) -> Result<()> {
        let has_it = |file: &Path| match checksum.and_then(|sum| sum.split_once(':')) {
            Some(("sha256", hex)) => {
                fs::File::open(file).and_then(Digest::of_stream).is_ok_and(|it| it.to_string() == hex)
            }
            Some((_, hex)) => self
                .run(Script::new().set("FILE", file.display()).include("sha1sum <\"$FILE\"\n"))
                .is_ok_and(|it| it.starts_with(hex)),
            None => false,
        };
        if has_it(to) {
            return Ok(());
        }
        let dir = to.parent().context("the destination is not a file path")?;
        fs::create_dir_all(dir)?;
        let part = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o644)).tempfile_in(dir)?;
        self.download(url, part.path())?;
        ensure!(checksum.is_none() || has_it(part.path()), "{url} does not match its checksum");
        part.persist(to)?;
        Ok(())
    }

    pub fn kubeadms_images(&self, cluster: &Cluster) -> Result<Vec<String>> {
        let (version, configuration) = (cluster.kubernetes.version, &cluster.kubernetes.cluster_configuration);
        ensure!(
            cfg!(target_os = "linux"),
            "only kubeadm knows the tags of etcd and CoreDNS, and it runs only on Linux"
        );
        let url = format!("{}/{version}/bin/linux/{}/kubeadm", cluster.downloads.kubernetes, arch());
        let (kubeadm, file) = (self.dir.path().join("kubeadm"), self.dir.path().join("kubeadm.yaml"));
        self.download_checked(&url, Some(&self.checksum(&format!("{url}.sha256"))?), &kubeadm)?;
        fs::set_permissions(&kubeadm, fs::Permissions::from_mode(0o700))?;
        // Give a dummy advertise address, so that kubeadm does not try to detect this machine's.
        let node = serde_json::json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "InitConfiguration", "localAPIEndpoint": { "advertiseAddress": "192.0.2.1" },
            "nodeRegistration": { "name": "a", "criSocket": containerd_config::SOCKET },
        });
        fs::write(&file, yaml::documents([node, images::about_images(configuration, version)]))?;
        let listed = self.run(Script::new().command([
            "kubeadm",
            "config",
            "images",
            "list",
            "--config",
            &file.to_string_lossy(),
        ]))?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    /// The add-on's objects. Its chart is also packed into `keep_in`.
    pub fn render(&self, cluster: &Cluster, addon: &Addon, keep_in: Option<&Path>) -> Result<String> {
        self.get_helm()?;
        let dir = self.dir.path().join("render").to_string_lossy().into_owned();
        let render = |addon: &Addon| {
            let pack = keep_in.filter(|_| !matches!(addon.chart, Chart::Local(_))).map(Path::to_string_lossy);
            let script = helm::render(cluster, addon, &dir)?.include("quietly() { \"$@\" >&2; }\n");
            self.run(pack.iter().fold(script, |script, to| {
                let script =
                    script.command(["quietly", "helm", "package", &format!("{dir}/chart"), "--destination", to]);
                script.command(["helm", "repo", "index", to])
            }))
        };
        let official =
            origins::official_chart(addon).map(|chart| Addon { chart, access: Access::default(), ..addon.clone() });
        let objects = render(addon).or_else(|error| official.and_then(|addon| render(&addon).ok()).ok_or(error));
        objects.with_context(|| format!("cannot render plugins.{}", addon.name))
    }

    fn get_helm(&self) -> Result<()> {
        let (downloads, archive) = (&self.cluster.downloads, self.dir.path().join("helm.tar.gz"));
        if archive.exists() {
            return Ok(());
        }
        let platform = format!("{}-{}", if cfg!(target_os = "macos") { "darwin" } else { "linux" }, arch());
        let url = format!("{}/helm-{}-{platform}.tar.gz", downloads.helm, downloads.helm_version);
        self.download_checked(&url, Some(&self.checksum(&format!("{url}.sha256sum"))?), &archive)?;
        let (dir, member) = (self.dir.path().to_string_lossy(), format!("{platform}/helm"));
        self.run(Script::new().command([
            "tar",
            "-xzf",
            &archive.to_string_lossy(),
            "-C",
            &dir,
            "--strip-components=1",
            &member,
        ]))
        .map(drop)
    }

    fn download(&self, url: &str, to: &Path) -> Result<()> {
        let get = |url: &str| {
            let (login, mut script) = (self.dir.path().to_string_lossy(), Script::new());
            let files = self.cluster.access_to(url).map(|access| access.files(&login)).unwrap_or_default();
            for (path, content) in &files {
                script = script.file(path, secrets::fill(&self.cluster.secrets, content)?.as_bytes());
            }
            let settings = files.first().map_or("/dev/null", |(curlrc, _)| curlrc);
            let curl = ["curl", "-fsSLg", "--connect-timeout", "15", "--speed-time", "60", "--config", settings];
            self.run(script.command(curl.into_iter().chain(["-o", &to.to_string_lossy(), url]))).map(drop)
        };
        let official = Some(origins::place(self.cluster, url).0).filter(|official| official != url);
        get(url)
            .or_else(|error| official.and_then(|url| get(&url).ok()).ok_or(error))
            .with_context(|| format!("cannot download {url}"))
    }

    /// Returns the script's stdout.
    fn run(&self, script: Script) -> Result<String> {
        let others = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([PathBuf::from(self.dir.path())].into_iter().chain(std::env::split_paths(&others)))?;
        let mut file = tempfile::NamedTempFile::new_in(self.dir.path())?;
        file.write_all(Secrets::new(&self.cluster.secrets).filled(&script)?.to_string().as_bytes())?;
        let output = Command::new("/bin/sh")
            .arg(file.path())
            .env("PATH", path)
            .stdin(Stdio::null())
            .output()
            .context("cannot run sh")?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            bail!("{}", Secrets::new(&self.cluster.secrets).mask(said.trim().lines().last().unwrap_or_default()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn arch() -> &'static str {
    if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }
}
