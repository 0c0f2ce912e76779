//! Knowing a start with no `rid` that is read after its own end.
//!
//! A job that starts anew does so after its last end was answered. So a start that reached flowwatch before the answer
//! to an end which closed no start belongs to that end.

use std::{collections::VecDeque, time::Instant};

/// Twice as many as there can be connections, and so as can overtake one.
const REMEMBERED: usize = 8192;

struct LoneEnd {
    subject_id: i64,
    /// Absent while its group is being written.
    answered: Option<Instant>,
}

/// The latest ends that had no `rid` and closed no start, oldest first.
#[derive(Default)]
pub struct LoneEnds(VecDeque<LoneEnd>);

impl LoneEnds {
    pub fn add(&mut self, subject_id: i64) {
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(LoneEnd { subject_id, answered: None });
    }

    /// Call it before the group's pings are answered.
    pub fn answered(&mut self) {
        let now = Instant::now();
        self.0.iter_mut().rev().take_while(|end| end.answered.is_none()).for_each(|end| end.answered = Some(now));
    }

    /// Pairs a start that `arrived` then with the end that overtook it. Says whether there is one.
    pub fn claim(&mut self, subject_id: i64, arrived: Instant) -> bool {
        let mut later =
            self.0.iter().enumerate().rev().take_while(|(_, end)| end.answered.is_none_or(|at| at > arrived));
        let own = later.find(|(_, end)| end.subject_id == subject_id).map(|(index, _)| index);
        own.and_then(|index| self.0.remove(index)).is_some()
    }
}
