//! From a solution to what dpkg is given: nothing that is not needed, in an order that works.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use super::Deb;
use super::relation::{Alternatives, Candidate, Relation};

struct Solution {
    members: Vec<Rc<Candidate>>,
    by_name: HashMap<String, Vec<usize>>,
}

pub fn waves(mut members: Vec<Rc<Candidate>>, requests: &[Alternatives], installed: &[&Deb]) -> Vec<Vec<Deb>> {
    members.sort_by(|a, b| a.deb.name.cmp(&b.deb.name));
    let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, member) in members.iter().enumerate() {
        member.names().for_each(|name| by_name.entry(name.to_owned()).or_default().push(index));
    }
    let solution = Solution { members, by_name };

    let named = |name: &str| solution.members.binary_search_by_key(&name, |member| &member.deb.name).ok();
    let roots = installed.iter().map(|deb| deb.name.as_str());
    let roots = roots.chain(requests.iter().filter(|group| group.len() == 1).map(|group| group[0].name.as_str()));
    let mut new = solution.needed(roots.filter_map(named).collect(), requests);
    new.retain(|index| !installed.contains(&&solution.members[*index].deb));
    solution.arrange(&new)
}

impl Solution {
    /// The members that meet one of the alternatives, the leftmost first.
    fn meeting(&self, alternatives: &[Relation]) -> Vec<usize> {
        let meeting = |relation: &Relation| {
            let named = self.by_name.get(&relation.name).into_iter().flatten().copied();
            named.filter(|index| self.members[*index].satisfies(relation)).collect::<Vec<_>>()
        };
        alternatives.iter().flat_map(meeting).collect()
    }

    /// The solver may take one alternative before it finds that another is needed anyway. So choices are made again
    /// here, and only when nothing certain is left.
    fn needed(&self, mut certain: Vec<usize>, requests: &[Alternatives]) -> BTreeSet<usize> {
        let mut needed = BTreeSet::new();
        let mut choices: VecDeque<Vec<usize>> = requests.iter().map(|group| self.meeting(group)).collect();
        loop {
            while let Some(index) = certain.pop() {
                if !needed.insert(index) {
                    continue;
                }
                let member = &self.members[index];
                for group in member.pre_depends.iter().chain(&member.depends) {
                    match self.meeting(group)[..] {
                        [only] => certain.push(only),
                        ref several => choices.push_back(several.to_vec()),
                    }
                }
            }
            let Some(choice) = choices.pop_front() else { return needed };
            if !choice.iter().any(|index| needed.contains(index)) {
                certain.extend(choice.first());
            }
        }
    }

    /// A package comes no earlier than what it depends on, and one wave after what it pre-depends on.
    fn arrange(&self, new: &BTreeSet<usize>) -> Vec<Vec<Deb>> {
        let mut graph = DiGraph::<usize, usize>::new();
        let nodes: HashMap<usize, NodeIndex> = new.iter().map(|index| (*index, graph.add_node(*index))).collect();
        for index in new {
            let member = &self.members[*index];
            for (groups, gap) in [(&member.pre_depends, 1), (&member.depends, 0)] {
                for other in groups.iter().flat_map(|group| self.meeting(group)) {
                    if let Some(other) = nodes.get(&other) {
                        graph.add_edge(nodes[index], *other, gap);
                    }
                }
            }
        }

        let mut wave_of: HashMap<NodeIndex, usize> = HashMap::new();
        let mut waves: Vec<Vec<Deb>> = Vec::new();
        // Cycles are legal, and go into one wave. They come here with their dependencies first.
        for cycle in kosaraju_scc(&graph) {
            let edges = cycle.iter().flat_map(|node| graph.edges(*node));
            let wave = edges.filter_map(|edge| Some(wave_of.get(&edge.target())? + edge.weight())).max().unwrap_or(0);
            waves.resize(waves.len().max(wave + 1), Vec::new());
            for node in cycle {
                wave_of.insert(node, wave);
                waves[wave].push(self.members[graph[node]].deb.clone());
            }
        }
        waves.iter_mut().for_each(|wave| wave.sort_by(|a, b| a.name.cmp(&b.name)));
        waves
    }
}
