//! A prefilter that tests a name against many patterns in one pass.

use std::ffi::OsStr;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::lock_names;
use crate::layout::{Layout, OWN_LAYOUT_FILE, Part};
use crate::observe::guess::likely_names::FILE_ENDINGS;

/// If the automaton could not be built, every name passes.
pub(super) struct NameFilter(Option<AhoCorasick>);

impl NameFilter {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        Self(
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::DFA))
                .prefilter(false)
                .build(texts)
                .ok(),
        )
    }

    /// Passes the names that may be a lock, suggest a pipeline, or match a rule of a layout without marks.
    pub fn of_rules_anywhere(layouts: &[Arc<Layout>]) -> Self {
        let rules = layouts
            .iter()
            .filter(|layout| layout.recognise.is_none())
            .flat_map(|layout| layout.all_rules());
        let choices =
            rules.flat_map(|(.., rule)| rule.path.iter()).flat_map(|pattern| pattern.choices());
        let texts = choices.filter_map(<[_]>::last).flat_map(Part::plain_texts);
        Self::new(texts.chain(lock_names::MARKS).chain(FILE_ENDINGS))
    }

    /// Passes the names that may be one of a layout's marks.
    pub fn of_marks(layouts: &[Arc<Layout>]) -> Self {
        let marks = || layouts.iter().filter_map(|layout| layout.recognise.as_ref());
        let choices = marks()
            .flat_map(|marks| marks.all.iter().chain(marks.any.iter()))
            .flat_map(|mark| mark.choices());
        let only = marks().flat_map(|marks| marks.only.iter()).flat_map(|glob| glob.plain_texts());
        Self::new(
            choices.flat_map(|parts| parts[0].plain_texts()).chain(only).chain([OWN_LAYOUT_FILE]),
        )
    }

    pub fn may_match(&self, name: &OsStr) -> bool {
        self.0.as_ref().is_none_or(|texts| texts.is_match(name.as_encoded_bytes()))
    }
}

#[test]
fn no_name_that_a_pattern_matches_is_ruled_out() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut ruled_out = 0;
    let mut made_of = |pieces: &[&str]| {
        (0..random.usize(1..5)).map(|_| *random.choice(pieces).unwrap()).collect::<String>()
    };
    for _ in 0..2000 {
        let pattern = made_of(&["a", "bé", "*", "?", "[ab]", "[!]a]", "[*]", "]", "{a,b}"]);
        let Ok(glob) = crate::layout::Glob::try_from(pattern.clone()) else { continue };
        let filter = NameFilter::new(glob.plain_texts());
        for name in glob.samples().chain((0..20).map(|_| made_of(&["a", "b", "é", "*", "]"]))) {
            assert!(
                filter.may_match(name.as_ref()) || !glob.matches(name.as_ref()),
                "{pattern} {name}"
            );
            ruled_out += usize::from(!filter.may_match(name.as_ref()));
        }
    }
    assert!(ruled_out > 1000);
}
