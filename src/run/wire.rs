//! Turns a step into the script that is sent to its host.

use anyhow::{Result, bail, ensure};

use crate::digest::Digest;
use crate::plan::{Holes, Op, Step};
use crate::shell::{Script, template};

pub fn encode(step: &Step, run: &str, number: usize, holes: &Holes) -> Result<String> {
    let write = |path: &str, private: bool, marker: Option<&str>| {
        Script::new()
            .set("FILE", path)
            .set("MODE", if private { "600" } else { "644" })
            .set("MARKER", marker.unwrap_or_default())
            .include(template!("run/write.sh"))
    };
    let (payload, carrier) = match &step.op {
        Op::Run { script, capture } => (
            script.to_string().into_bytes(),
            Script::new()
                .set("RUN", run)
                .set("NUMBER", format_args!("{number:04}"))
                .set("TITLE", &step.title)
                .set("CAPTURE", capture.unwrap_or_default())
                .include(template!("run/detach.sh")),
        ),
        Op::Wait { script, seconds } => {
            (script.to_string().into_bytes(), Script::new().set("DEADLINE", seconds).include(template!("run/wait.sh")))
        }
        Op::Write(file) => {
            (holes.fill(&file.content)?.into_bytes(), write(&file.path, file.private, file.marker.as_deref()))
        }
        Op::Upload { source, digest, path } => {
            let bytes = crate::bundle::read(source)?;
            ensure!(Digest::of(&bytes) == *digest, "{} has changed since the plan was made", source.display());
            (bytes, write(path, true, None))
        }
        Op::Fetch { script, .. } => return Ok(script.to_string()),
        Op::Edit(edit) => bail!("{} is not on a host", edit.path.display()),
    };
    Ok(Script::new().payload(&payload).prelude + &carrier.to_string())
}
