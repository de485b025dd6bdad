//! Turns a step into the script that is sent to its host.

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::plan::{HOPELESS, Op, Step};
use crate::support::digest::Digest;
use crate::support::secrets::Secrets;
use crate::support::shell::{Script, template};

pub fn encode(step: &Step, run: &str, number: usize, secrets: &Secrets) -> Result<String> {
    let write = |path: &str, mode: &str, marker: Option<&str>| {
        Script::new()
            .set("FILE", path)
            .set("MODE", mode)
            .set("MARKER", marker.unwrap_or_default())
            .include(template!("host/claim.sh"))
            .include(template!("run/write.sh"))
    };
    let detached = |script: &Script, capture: &str| {
        let carrier =
            Script::new().set("RUN", run).set("NUMBER", format_args!("{number:04}")).set("TITLE", &step.title);
        anyhow::Ok((
            secrets.filled(script)?.to_string().into_bytes(),
            carrier.set("CAPTURE", capture).include(template!("run/detach.sh")),
        ))
    };
    let (payload, carrier) = match &step.op {
        Op::Run { script, capture } => detached(script, capture.as_deref().unwrap_or_default())?,
        Op::Release { script, .. } => detached(script, "")?,
        Op::Wait { script, seconds, attempt_seconds } => (
            secrets.filled(script)?.to_string().into_bytes(),
            Script::new()
                .set("DEADLINE", seconds)
                .set("ATTEMPT", attempt_seconds)
                .set("HOPELESS", HOPELESS)
                .include(template!("run/wait.sh")),
        ),
        Op::Write(file) => {
            let content = secrets.fill(&file.content)?;
            let bytes = if file.is_base64 { BASE64_STANDARD.decode(content)? } else { content.into_bytes() };
            let mode = file.mode.as_deref().unwrap_or(if file.private { "600" } else { "644" });
            (bytes, write(&file.path, mode, file.marker.as_deref()))
        }
        Op::Upload { source, digest, path, .. } => {
            let bytes = crate::support::bundle::read(source)?;
            ensure!(Digest::of(&bytes) == *digest, "{} has changed since the plan was made", source.display());
            (bytes, write(path, "600", None))
        }
        Op::Fetch { script, .. } => return Ok(secrets.filled(script)?.to_string()),
        Op::Pods(_) => bail!("\"{}\" has no script of its own", step.title),
        Op::Edit(edit) => bail!("{} is not on a host", edit.path.display()),
    };
    Ok(Script::new().payload(&payload).prelude + &carrier.to_string())
}

/// A script that prints the next rendered objects that a running Helm release is waiting to have transformed.
pub fn collect(dir: &str) -> String {
    Script::new().set("DIR", dir).include(template!("run/collect.sh")).to_string()
}

pub fn answer(dir: &str, answer: &Result<String, String>) -> String {
    let (name, text) = answer.as_ref().map_or_else(|refusal| ("refusal", refusal), |objects| ("answer", objects));
    let write = Script::new().payload(text.as_bytes()).set("FILE", format!("{dir}/{name}"));
    // Remove the rendered objects before answering, so that they are not collected twice.
    let write = write.set("DIR", dir).include("rm -f \"$DIR/rendered\"\n");
    let write = write.set("MODE", "600").set("MARKER", "").include(template!("host/claim.sh"));
    write.include(template!("run/write.sh")).to_string()
}

/// One piece of a file that is too large for one script. The last piece carries the digest of the whole file.
pub fn piece(path: &str, offset: u64, bytes: &[u8], whole: Option<&Digest>) -> String {
    let script = Script::new().payload(bytes).set("FILE", path).set("OFFSET", offset);
    script.set("DIGEST", whole.cloned().unwrap_or_default()).include(template!("run/piece.sh")).to_string()
}
