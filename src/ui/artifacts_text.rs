//! `kubelift artifacts` as text.

use crate::artifacts::Artifacts;
use crate::model::OsFamily;

pub fn of(list: &Artifacts) -> String {
    let from =
        |own: &str, source: &str| if own == source { own.to_owned() } else { format!("{own}\n    from {source}") };
    let files = list.files.iter().map(|file| {
        from(&file.url, &file.source) + &file.checksum.as_ref().map(|sum| format!("\n    {sum}")).unwrap_or_default()
    });
    let images = list.images.iter().map(|image| {
        let mirror = image.mirror.as_ref().filter(|mirror| **mirror != image.name);
        let mirror = mirror.map(|mirror| format!("\n    in the mirror {mirror}")).unwrap_or_default();
        from(&image.name, image.source.as_ref().unwrap_or(&image.name)) + &mirror
    });
    let charts = list.charts.iter().map(|chart| {
        let version = chart.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        from(&format!("{}{version}", chart.url), &format!("{}{version}", chart.source))
    });
    let packages = list.packages.iter().map(|(family, names)| {
        let family = if *family == OsFamily::Debian { "apt" } else { "dnf" };
        format!("With {family}: {}", Vec::from_iter(names.iter().cloned()).join(" "))
    });
    let sections = [
        ("Files", Vec::from_iter(files)),
        ("Images", images.collect()),
        ("Charts", charts.collect()),
        ("Packages, with what they depend on", packages.collect()),
    ];
    let sections = sections.into_iter().filter(|(_, items)| !items.is_empty());
    Vec::from_iter(sections.map(|(title, items)| format!("{title}:\n  {}\n", items.join("\n  ")))).join("\n")
}
