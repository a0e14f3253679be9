//! The targets of a file as a graph, in which a shared one appears once.

use std::path::PathBuf;

use super::target::{Relationship, Target};
use crate::base::spelling::suggestion;
use crate::base::{Invalid, text};

const MOST_AT_ONCE: usize = 16;
const DEEPEST: usize = 64;

/// A shared target is shown under each that needs it, so a small file can make a large result.
const MOST_SHOWN: usize = 10_000;

#[derive(Debug, Clone)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub roots: Vec<Edge>,
    pub concurrency: usize,
    /// Where relative paths start.
    pub folder: PathBuf,
}

#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// Without its dependencies.
    pub target: Target,
    pub edges: Vec<Edge>,
    place: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Edge {
    pub to: usize,
    pub critical: bool,
    pub relationship: Option<Relationship>,
    /// The id that it refers to, and its own place.
    reference: Option<(String, String)>,
}

impl Graph {
    /// The error gives the place and the cause.
    pub fn new(
        targets: Vec<Target>,
        concurrency: Option<usize>,
        folder: PathBuf,
    ) -> Result<Self, Invalid> {
        let concurrency = concurrency.unwrap_or(MOST_AT_ONCE);
        if !(1..=MOST_AT_ONCE).contains(&concurrency) {
            return Err(Invalid::new("concurrency", format!("must be from 1 to {MOST_AT_ONCE}")));
        }
        let mut graph = Self { nodes: Vec::new(), roots: Vec::new(), concurrency, folder };
        graph.roots = graph.add(targets, "targets")?;
        let ids: Vec<Option<String>> =
            graph.nodes.iter().map(|node| node.target.id.clone()).collect();
        for edge in graph.nodes.iter_mut().flat_map(|node| &mut node.edges).chain(&mut graph.roots)
        {
            if let Some((id, place)) = &edge.reference {
                let hint = || suggestion(id, ids.iter().flatten().map(String::as_str));
                edge.to =
                    ids.iter().position(|known| known.as_ref() == Some(id)).ok_or_else(|| {
                        Invalid::new(
                            format!("{place}.ref"),
                            format!("no target has the id `{id}`{}", hint()),
                        )
                    })?;
            }
        }
        graph.walk(&graph.roots, &mut Vec::new(), &mut 0)?;
        Ok(graph)
    }

    fn add(&mut self, targets: Vec<Target>, list: &str) -> Result<Vec<Edge>, Invalid> {
        let mut edges = Vec::new();
        for (index, mut target) in targets.into_iter().enumerate() {
            let place = format!("{list}[{index}]");
            let mut edge = Edge {
                to: self.nodes.len(),
                critical: target.critical.take().unwrap_or(true),
                relationship: target.relationship.take(),
                reference: None,
            };
            if let Some(id) = target.reference.take() {
                if target != Target::default() {
                    return Err(Invalid::new(
                        place,
                        "beside `ref` there can only be `critical` and `relationship`",
                    ));
                }
                edge.reference = Some((id, place));
            } else {
                if let Some((key, rule)) = target.fault() {
                    return Err(Invalid::new(format!("{place}.{key}"), rule));
                }
                if let Some(first) = self
                    .nodes
                    .iter()
                    .find(|node| target.id.is_some() && node.target.id == target.id)
                {
                    return Err(Invalid::new(
                        format!("{place}.id"),
                        format!(
                            "`{}` is the id of {} too",
                            target.id.unwrap_or_default(),
                            first.place
                        ),
                    ));
                }
                let dependencies = std::mem::take(&mut target.dependencies);
                self.nodes.push(Node { target, edges: Vec::new(), place: place.clone() });
                self.nodes[edge.to].edges =
                    self.add(dependencies, &format!("{place}.dependencies"))?;
            }
            edges.push(edge);
        }
        Ok(edges)
    }

    fn walk(
        &self,
        edges: &[Edge],
        above: &mut Vec<usize>,
        shown: &mut usize,
    ) -> Result<(), Invalid> {
        for edge in edges {
            let node = &self.nodes[edge.to];
            let place = edge.reference.as_ref().map_or(&node.place, |(_, place)| place);
            *shown += 1;
            if let Some(start) = above.iter().position(|node| *node == edge.to) {
                let names = above[start..]
                    .iter()
                    .chain([&edge.to])
                    .map(|node| &self.nodes[*node].target.name);
                return Err(Invalid::new(
                    place,
                    format!("a cycle: {}", text::joined(names, " → ")),
                ));
            }
            if above.len() >= DEEPEST || *shown > MOST_SHOWN {
                return Err(Invalid::new(
                    place,
                    format!(
                        "the limits are a depth of {DEEPEST}, and {MOST_SHOWN} targets with each `ref` written out"
                    ),
                ));
            }
            above.push(edge.to);
            self.walk(&node.edges, above, shown)?;
            above.pop();
        }
        Ok(())
    }
}
