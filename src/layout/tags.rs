//! The retry tags in an item's name, as in `T004__retry-1767225600-orphaned.md`.

use std::ffi::{OsStr, OsString};

use super::Queue;
use crate::base::text;
use crate::sys::names;

/// The file name limit of common filesystems.
const LONGEST_FILE_NAME: usize = 255;
const EPOCH_DIGITS: usize = 10;

/// A file name split into its stem, retry tags and extension.
struct Tagged<'a> {
    stem: &'a [u8],
    tags: Vec<&'a [u8]>,
    extension: &'a [u8],
}

fn without_digits(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()..]
}

/// Whether `bytes` is the doctor's own retry tag, with any timestamp.
fn is_doctor_tag(template: &str, bytes: &[u8]) -> bool {
    let Some((start, end)) = template.split_once("{epoch}") else {
        return bytes == template.as_bytes();
    };
    let epoch =
        bytes.strip_prefix(start.as_bytes()).and_then(|rest| rest.strip_suffix(end.as_bytes()));
    // Without a word before it, only its length distinguishes a timestamp from an item number.
    let min_digits = if start.contains(char::is_alphabetic) { 1 } else { EPOCH_DIGITS };
    epoch.is_some_and(|epoch| epoch.len() >= min_digits && without_digits(epoch).is_empty())
}

/// Also matches the pipeline's tags, which start like the doctor's but end in another reason.
fn is_tag(template: &str, bytes: &[u8]) -> bool {
    let start = template
        .split_once("{epoch}")
        .map(|(start, _)| start)
        .filter(|start| start.contains(char::is_alphabetic));
    let rest = start.and_then(|start| bytes.strip_prefix(start.as_bytes()));
    rest.is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_digit))
        || is_doctor_tag(template, bytes)
}

impl Queue {
    fn tagged<'a>(&self, name: &'a OsStr) -> Tagged<'a> {
        let bytes = name.as_encoded_bytes();
        let template = self.retry_tag.as_deref().unwrap_or_default();
        let dot = bytes.iter().rposition(|byte| *byte == b'.');
        // A tag may start with a dot, in a name with no extension.
        let dot = dot.filter(|dot| !is_doctor_tag(template, &bytes[*dot..]));
        let (mut stem, extension) = bytes.split_at(dot.unwrap_or(bytes.len()));
        let mut tags = Vec::new();
        while let Some(start) = (1..stem.len()).rev().find(|at| {
            template.as_bytes().first().is_some_and(|first| *first == stem[*at] || *first == b'{')
                && is_tag(template, &stem[*at..])
        }) {
            tags.insert(0, &stem[start..]);
            stem = &stem[..start];
        }
        Tagged { stem, tags, extension }
    }

    /// The name with no retry tag.
    pub fn untagged_name(&self, name: &OsStr) -> OsString {
        let own_name = self.own_name(name);
        let Tagged { stem, extension, .. } = self.tagged(&own_name);
        names::from_bytes(&[stem, extension].concat())
    }

    /// The id without retry tags, which stays the same through all of an item's moves.
    pub fn lasting_id(&self, name: &OsStr) -> String {
        text::of_bytes(self.id(&self.untagged_name(name)))
    }

    /// The name for a requeued orphan.
    /// The new tag replaces the doctor's earlier ones, since a pipeline may count tags as attempts.
    /// No tag is added if the name would be too long for workers.
    pub fn requeued_name(&self, name: &OsStr, epoch: u64) -> OsString {
        let own_name = self.own_name(name);
        let Some(template) = &self.retry_tag else { return own_name };
        let Tagged { stem, mut tags, extension } = self.tagged(&own_name);
        tags.retain(|tag| !is_doctor_tag(template, tag));
        let tag = template.replace("{epoch}", &epoch.to_string());
        let tagged = [stem, &tags.concat(), tag.as_bytes(), extension].concat();
        if tagged.len() > self.longest_name.unwrap_or(LONGEST_FILE_NAME) {
            own_name
        } else {
            names::from_bytes(&tagged)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requeue_replaces_its_own_tags_and_a_retry_drops_them_all() {
        let usual = "__retry-{epoch}-orphaned";
        for (template, name, requeued, untagged) in [
            (usual, "T1__a.md", "T1__a__retry-1800000000-orphaned.md", "T1__a.md"),
            (
                usual,
                "T1__retry-5-orphaned__retry-6-v1.2__retry-7-orphaned.md",
                "T1__retry-6-v1.2__retry-1800000000-orphaned.md",
                "T1.md",
            ),
            (
                usual,
                "T1__retry-5-orphaned-rows.md",
                "T1__retry-5-orphaned-rows__retry-1800000000-orphaned.md",
                "T1.md",
            ),
            (
                usual,
                "T1__retry-logic.md",
                "T1__retry-logic__retry-1800000000-orphaned.md",
                "T1__retry-logic.md",
            ),
            ("-{epoch}", "job-12-1700000000.job", "job-12-1800000000.job", "job-12.job"),
            (".again", "job.again", "job.again", "job"),
            (".again", "a.again.job", "a.again.job", "a.job"),
        ] {
            let queue: Queue =
                serde_json::from_value(serde_json::json!({"retry_tag": template})).unwrap();
            assert_eq!(queue.requeued_name(name.as_ref(), 1_800_000_000), requeued);
            assert_eq!(queue.untagged_name(name.as_ref()), untagged);
        }
    }
}
