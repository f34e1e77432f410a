//! The instances of one downstream, which count as one.
//!
//! A scenario means the same, and has the same hash, whether its instances are declared at once or one by one. So
//! a group is known by its form: two or more alike in a row, named `ID_0`, `ID_1` and so on.

use super::{Downstream, Scenario};

impl Scenario {
    /// For each downstream, the position of the first of its group. That is its own, unless it is an instance.
    pub fn group_leaders(&self) -> Vec<usize> {
        let mut leaders: Vec<usize> = Vec::with_capacity(self.downstreams.len());
        for (position, downstream) in self.downstreams.iter().enumerate() {
            let continues = |&leader: &usize| {
                is_instance(downstream, &self.downstreams[leader], position - leader)
            };
            leaders.push(
                leaders
                    .last()
                    .copied()
                    .filter(continues)
                    .unwrap_or(position),
            );
        }
        leaders
    }

    /// For each downstream, the name of its group, or else its own.
    pub fn group_names(&self) -> Vec<&str> {
        let leaders = self.group_leaders();
        let name = |&leader: &usize| {
            let id = self.downstreams[leader].id.as_str();
            let is_group = leaders.get(leader + 1) == Some(&leader);
            id.strip_suffix("_0").filter(|_| is_group).unwrap_or(id)
        };
        leaders.iter().map(name).collect()
    }
}

/// Whether `downstream` is instance `number` of the group that `first` begins.
fn is_instance(downstream: &Downstream, first: &Downstream, number: usize) -> bool {
    first
        .id
        .strip_suffix("_0")
        .is_some_and(|stem| downstream.id == format!("{stem}_{number}"))
        && (downstream.capacity, downstream.timeout, downstream.replicas)
            == (first.capacity, first.timeout, first.replicas)
        && downstream.distribution == first.distribution
}
