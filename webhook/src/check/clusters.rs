//! Decides which Services stand in one cluster.
//!
//! A repository often describes several clusters, and does not say which file goes where. One thing is certain: a
//! cluster cannot hold two definitions of one Service. So of a folder's entries, each that shares a Service with
//! another, or repeats one, is a cluster of its own, and the other entries belong to all of those clusters. A file
//! that repeats a Service is cut before each repeat.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsStr,
    hash::Hash,
    path::Path,
};

/// One step of judging the Services, each of which is named by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Add(usize),
    Remove(usize),
    /// The Services that have been added, and not removed, are this one's cluster.
    Judge(usize),
}

/// Steps that judge each Service once, never hold two with one name, and end with none. Their number grows with the
/// Services times the depth of their folders, however many clusters there are.
pub fn plan<Name: Eq + Hash>(services: &[(&Path, Name)]) -> Vec<Step> {
    let names: Vec<&Name> = services.iter().map(|(_, name)| name).collect();
    let paths: Vec<Vec<&OsStr>> = services.iter().map(|(path, _)| path.iter().collect()).collect();
    let mut planner = Planner { names, paths, steps: Vec::new() };
    planner.visit(&(0..services.len()).collect::<Vec<_>>(), 0);
    planner.steps
}

struct Planner<'a, Name> {
    names: Vec<&'a Name>,
    paths: Vec<Vec<&'a OsStr>>,
    steps: Vec<Step>,
}

impl<Name: Eq + Hash> Planner<'_, Name> {
    /// `members` are all the Services in one folder or file, whose path has `depth` components.
    fn visit(&mut self, members: &[usize], depth: usize) {
        let mut definitions = HashMap::<&Name, usize>::new();
        for &member in members {
            *definitions.entry(self.names[member]).or_default() += 1;
        }
        let is_repeated = |member: &usize| definitions[self.names[*member]] > 1;
        let (clusters, shared): (Vec<_>, Vec<_>) =
            self.entries(members, depth).into_iter().partition(|entry| entry.iter().any(is_repeated));
        let shared = shared.concat();

        // What all clusters share is judged once, beside the first definition of every other Service.
        let mut seen = HashSet::new();
        let firsts: Vec<usize> =
            clusters.concat().into_iter().filter(|&member| seen.insert(self.names[member])).collect();
        self.push(Step::Add, &shared);
        if !shared.is_empty() {
            self.push(Step::Add, &firsts);
            self.push(Step::Judge, &shared);
            self.push(Step::Remove, &firsts);
        }
        for cluster in &clusters {
            self.visit(cluster, depth + 1);
        }
        self.push(Step::Remove, &shared);
    }

    /// The Services of each entry of a folder, or of each part of a file.
    fn entries(&self, members: &[usize], depth: usize) -> Vec<Vec<usize>> {
        let mut children = BTreeMap::<&OsStr, Vec<usize>>::new();
        let (mut parts, mut in_part) = (Vec::<Vec<usize>>::new(), HashSet::new());
        for &member in members {
            if let Some(child) = self.paths[member].get(depth) {
                children.entry(child).or_default().push(member);
                continue;
            }
            match parts.last_mut() {
                Some(part) if !in_part.contains(self.names[member]) => part.push(member),
                _ => {
                    parts.push(vec![member]);
                    in_part = HashSet::new();
                }
            }
            in_part.insert(self.names[member]);
        }
        parts.into_iter().chain(children.into_values()).collect()
    }

    fn push(&mut self, step: fn(usize) -> Step, members: &[usize]) {
        self.steps.extend(members.iter().copied().map(step));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    /// The cluster in which each Service is judged.
    fn views(services: &[(&str, &str)]) -> Vec<Vec<usize>> {
        let services: Vec<_> = services.iter().map(|(path, name)| (Path::new(path), *name)).collect();
        let (mut present, mut views) = (BTreeSet::<usize>::new(), BTreeMap::new());
        for step in plan(&services) {
            match step {
                Step::Add(new) => {
                    assert!(present.iter().all(|&other| services[other].1 != services[new].1));
                    present.insert(new);
                }
                Step::Remove(old) => assert!(present.remove(&old)),
                Step::Judge(own) => assert!(views.insert(own, present.iter().copied().collect()).is_none()),
            }
        }
        assert!(present.is_empty() && views.len() == services.len());
        views.into_values().collect()
    }

    #[test]
    fn files_with_no_service_in_common_are_one_cluster() {
        assert_eq!(views(&[("a/web.yaml", "web"), ("b/blue.yaml", "blue")]), [[0, 1], [0, 1]]);
    }

    #[test]
    fn folders_that_define_one_service_are_apart_and_both_see_the_rest() {
        let services =
            [("eu/web.yaml", "web"), ("eu/blue.yaml", "blue"), ("us/web.yaml", "web"), ("all/db.yaml", "db")];
        assert_eq!(views(&services), [&[0, 1, 3][..], &[0, 1, 3], &[2, 3], &[0, 1, 3]]);
    }

    #[test]
    fn a_file_is_cut_where_it_repeats_a_service() {
        assert_eq!(views(&[("-", "web"), ("-", "blue"), ("-", "web")]), [&[0, 1][..], &[0, 1], &[2]]);
    }

    proptest! {
        #[test]
        fn each_service_is_judged_once_and_stands_in_its_own_cluster(
            services in prop::collection::vec(("([ab]/){0,2}[xy]", "[p-s]"), 0..12),
        ) {
            let services: Vec<_> = services.iter().map(|(path, name)| (path.as_str(), name.as_str())).collect();
            for (own, view) in views(&services).iter().enumerate() {
                prop_assert!(view.contains(&own));
            }
        }
    }
}
