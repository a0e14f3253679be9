//! The targets of a file as a graph, with one node for each shared target.

use std::path::PathBuf;

use super::target::{Relationship, Target};
use crate::base::spelling::suggestion;
use crate::base::{Invalid, text};

const MAX_CONCURRENCY: usize = 16;
const MAX_DEPTH: usize = 64;

/// A shared target is repeated under each of its dependents, so a small file can expand to a large
/// result.
const MAX_EXPANDED_TARGETS: usize = 10_000;

#[derive(Debug, Clone)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub roots: Vec<Edge>,
    pub concurrency: usize,
    /// The base folder for relative paths.
    pub folder: PathBuf,
}

#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// The target, with its dependencies moved into `edges`.
    pub target: Target,
    pub edges: Vec<Edge>,
    /// The key path in the file, such as `targets[0]`, for error messages.
    key_path: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Edge {
    pub to: usize,
    pub critical: bool,
    pub relationship: Option<Relationship>,
    /// For a `ref`: the id that it refers to, and the key path of the `ref` itself.
    reference: Option<(String, String)>,
}

impl Graph {
    /// Builds and validates the graph. The error gives the key path and the cause.
    pub fn new(
        targets: Vec<Target>,
        concurrency: Option<usize>,
        folder: PathBuf,
    ) -> Result<Self, Invalid> {
        let concurrency = concurrency.unwrap_or(MAX_CONCURRENCY);
        if !(1..=MAX_CONCURRENCY).contains(&concurrency) {
            return Err(Invalid::new(
                "concurrency",
                format!("must be from 1 to {MAX_CONCURRENCY}"),
            ));
        }
        let mut graph = Self { nodes: Vec::new(), roots: Vec::new(), concurrency, folder };
        graph.roots = graph.add(targets, "targets")?;
        let ids: Vec<Option<String>> =
            graph.nodes.iter().map(|node| node.target.id.clone()).collect();
        for edge in graph.nodes.iter_mut().flat_map(|node| &mut node.edges).chain(&mut graph.roots)
        {
            if let Some((id, key_path)) = &edge.reference {
                let hint = || suggestion(id, ids.iter().flatten().map(String::as_str));
                edge.to =
                    ids.iter().position(|known| known.as_ref() == Some(id)).ok_or_else(|| {
                        Invalid::new(
                            format!("{key_path}.ref"),
                            format!("no target has the id `{id}`{}", hint()),
                        )
                    })?;
            }
        }
        graph.check_cycles_and_limits(&graph.roots, &mut Vec::new(), &mut 0)?;
        Ok(graph)
    }

    fn add(&mut self, targets: Vec<Target>, list: &str) -> Result<Vec<Edge>, Invalid> {
        let mut edges = Vec::new();
        for (index, mut target) in targets.into_iter().enumerate() {
            let key_path = format!("{list}[{index}]");
            let mut edge = Edge {
                to: self.nodes.len(),
                critical: target.critical.take().unwrap_or(true),
                relationship: target.relationship.take(),
                reference: None,
            };
            if let Some(id) = target.reference.take() {
                if target != Target::default() {
                    return Err(Invalid::new(
                        key_path,
                        "beside `ref` there can only be `critical` and `relationship`",
                    ));
                }
                edge.reference = Some((id, key_path));
            } else {
                if let Some((key, rule)) = target.fault() {
                    return Err(Invalid::new(format!("{key_path}.{key}"), rule));
                }
                if let Some(first) = self
                    .nodes
                    .iter()
                    .find(|node| target.id.is_some() && node.target.id == target.id)
                {
                    return Err(Invalid::new(
                        format!("{key_path}.id"),
                        format!(
                            "`{}` is the id of {} too",
                            target.id.unwrap_or_default(),
                            first.key_path
                        ),
                    ));
                }
                let dependencies = std::mem::take(&mut target.dependencies);
                self.nodes.push(Node { target, edges: Vec::new(), key_path: key_path.clone() });
                self.nodes[edge.to].edges =
                    self.add(dependencies, &format!("{key_path}.dependencies"))?;
            }
            edges.push(edge);
        }
        Ok(edges)
    }

    fn check_cycles_and_limits(
        &self,
        edges: &[Edge],
        ancestors: &mut Vec<usize>,
        expanded: &mut usize,
    ) -> Result<(), Invalid> {
        for edge in edges {
            let node = &self.nodes[edge.to];
            let key_path = edge.reference.as_ref().map_or(&node.key_path, |(_, key_path)| key_path);
            *expanded += 1;
            if let Some(start) = ancestors.iter().position(|node| *node == edge.to) {
                let names = ancestors[start..]
                    .iter()
                    .chain([&edge.to])
                    .map(|node| &self.nodes[*node].target.name);
                return Err(Invalid::new(
                    key_path,
                    format!("a cycle: {}", text::joined(names, " → ")),
                ));
            }
            if ancestors.len() >= MAX_DEPTH || *expanded > MAX_EXPANDED_TARGETS {
                return Err(Invalid::new(
                    key_path,
                    format!(
                        "the limits are a depth of {MAX_DEPTH}, and {MAX_EXPANDED_TARGETS} targets with each `ref` written out"
                    ),
                ));
            }
            ancestors.push(edge.to);
            self.check_cycles_and_limits(&node.edges, ancestors, expanded)?;
            ancestors.pop();
        }
        Ok(())
    }
}
