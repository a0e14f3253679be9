//! Finds an item that a repair has put back under a name that the pipeline never gave it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::text;
use crate::model::{Leftover, RehearsalFailure};
use crate::workers::scratch::{Contents, Difference};

const MEND: &str = "give this rule an `id_in_name` whose group `id` is the name from before the claim, or correct its `rename`";

fn name(path: &Path) -> String {
    text::of_path(path.file_name().unwrap_or_default().as_ref())
}

fn stem(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

pub(super) struct Requeues {
    /// Of all that the setup has made.
    first_names: BTreeSet<String>,
    /// The claims whose new names are not among those.
    renamed: Vec<Leftover>,
}

impl Requeues {
    pub fn new(first: &Contents) -> Self {
        Self { first_names: first.paths().map(name).collect(), renamed: Vec::new() }
    }

    pub fn note(&mut self, claim: &Leftover) {
        if claim.record.is_none() && !self.first_names.contains(&name(&claim.own_path())) {
            self.renamed.push(claim.clone());
        }
    }

    /// An item of which the round's end has a trace under its new name, where the undisturbed round's end has the old one.
    pub fn with_wrong_result(
        &self,
        differences: &[(Difference, PathBuf)],
    ) -> Option<RehearsalFailure> {
        let paths = |wanted| {
            differences.iter().filter(move |(how, _)| *how == wanted).map(|(_, path)| path)
        };
        self.renamed.iter().find_map(|claim| {
            let new_name = name(&claim.own_path());
            let mut ends = paths(Difference::Left).filter(|left| name(left).contains(&new_name));
            let (left, usual) = ends.find_map(|left| {
                let is_its_usual_name = |usual: &&PathBuf| {
                    usual.parent() == left.parent() && new_name.contains(stem(&name(usual)))
                };
                Some((left, paths(Difference::Missing).find(is_its_usual_name)?))
            })?;
            let (left, usual) = (text::of_path(left), text::of_path(usual));
            Some(blame(claim, format!("the run ends with {left} in place of {usual}")))
        })
    }

    /// An item that still lies under its new name.
    pub fn not_taken(&self, differences: &[(Difference, PathBuf)]) -> Option<RehearsalFailure> {
        let is_left = |claim: &&Leftover| {
            let is_its_name = |path: &Path| path.file_name() == claim.own_path().file_name();
            differences.iter().any(|(how, path)| *how == Difference::Left && is_its_name(path))
        };
        let is_derived = |claim: &&Leftover| {
            self.first_names.iter().any(|first| name(&claim.path).contains(stem(first)))
        };
        let claim = self.renamed.iter().filter(is_derived).find(is_left)?;
        Some(blame(claim, "no worker took it again".to_owned()))
    }
}

fn blame(claim: &Leftover, outcome: String) -> RehearsalFailure {
    RehearsalFailure {
        message: format!("a repair put an item back under a wrong name, and {outcome}"),
        entry: Some(claim.shown()),
        rule: Some(claim.rule_place()),
        cause: Some(format!(
            "its repair named it {}, which the setup had not made",
            name(&claim.own_path())
        )),
        mend: MEND.to_owned(),
        ..RehearsalFailure::default()
    }
}
