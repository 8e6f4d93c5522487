//! Divides users among machines and threads: part i of n runs the users whose id modulo n is i.

use serde::{Deserialize, Serialize};

use chatstorm_scenario::Plan;
use chatstorm_scenario::plan::Group;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub index: u32,
    pub count: u32,
}

impl Default for Part {
    fn default() -> Self {
        Self::WHOLE
    }
}

impl Part {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Divides this part into `count` parts, and returns the one at `index`.
    pub fn divided(self, index: usize, count: usize) -> Self {
        Self { index: self.index + self.count * index as u32, count: self.count * count as u32 }
    }

    /// How many of the part's ids are below `id`.
    fn below(self, id: u64) -> u64 {
        id.saturating_sub(self.index.into()).div_ceil(self.count.into())
    }

    pub fn users(self, plan: &Plan) -> u64 {
        self.below(plan.users())
    }

    pub fn users_of(self, group: &Group) -> u64 {
        self.below(group.first_id + group.users) - self.below(group.first_id)
    }

    /// The `user.index` of the part's first user in a group.
    pub fn first_of(self, group: &Group) -> u64 {
        self.below(group.first_id) * u64::from(self.count) + u64::from(self.index) - group.first_id
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use chatstorm_scenario::{Choices, Scenario};

    #[test]
    fn each_user_belongs_to_one_thread_of_one_machine_however_many_threads_each_has() {
        let text = "{ target: 'ws://a', groups: { a: { users: 7, steps: [get: /] }, \
            b: { users: 1, steps: [get: /] }, c: { users: 23, steps: [get: /] } } }";
        let suite = Scenario::from_text("t", text).plan(&Choices::default()).unwrap();
        for group in &suite.stages[0].plans[0].groups {
            let mut indices = Vec::new();
            for (index, threads) in (0..).zip([1, 4, 2]) {
                let (machine, before) = (Part { index, count: 3 }, indices.len());
                for part in (0..threads).map(|thread| machine.divided(thread, threads)) {
                    indices
                        .extend((part.first_of(group)..group.users).step_by(part.count as usize));
                }
                assert_eq!((indices.len() - before) as u64, machine.users_of(group));
            }
            indices.sort();
            assert_eq!(indices, Vec::from_iter(0..group.users));
        }
    }
}
