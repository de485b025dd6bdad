//! Text encodings, and small helpers for wording.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// Decodes UTF-8, or the encoding that a byte order mark names. Invalid bytes become U+FFFD, and the returned flag is
/// then true.
pub fn decode(bytes: &[u8]) -> (String, bool) {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    (text.into_owned(), is_malformed)
}

/// Encodes `text` in the encoding of `original`. UTF-16 is done by hand, because encoding_rs cannot write it.
pub fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    let Some((encoding, _)) = Encoding::for_bom(original) else { return text.into() };
    let text = format!("\u{feff}{text}");
    match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// In its largest unit, as in `3 days`.
pub fn roughly(time: jiff::SignedDuration) -> String {
    match time.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} minutes", seconds / 60),
        seconds @ ..172_800 => format!("{} hours", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
