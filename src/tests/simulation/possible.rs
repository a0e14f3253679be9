//! The states that fit what the doctor has seen, and how far the workers may go on from them.

use foldhash::{HashMap, HashSet};

use super::states::{Id, States};

/// What the workers may do between the doctor's calls.
#[derive(Debug, Clone, Copy)]
pub struct Bound {
    pub turns: usize,
    pub steps_in_a_turn: usize,
}

#[derive(Clone, Copy)]
pub struct Possible {
    pub state: Id,
    /// Under a bound, the fewest turns that lead there.
    pub turns: usize,
}

#[derive(Default)]
struct Set {
    all: Vec<Possible>,
    places: HashMap<Id, usize>,
}

impl Set {
    /// Returns its place if it adds anything.
    fn add(&mut self, new: Possible) -> Option<usize> {
        let place = *self.places.entry(new.state).or_insert(self.all.len());
        let Some(old) = self.all.get_mut(place) else {
            self.all.push(new);
            return Some(place);
        };
        let adds = new.turns < old.turns;
        old.turns = old.turns.min(new.turns);
        adds.then_some(place)
    }
}

impl Possible {
    /// With all that the workers can reach from them, the nearest first.
    pub fn with_later(from: Vec<Self>, states: &mut States, bound: Option<Bound>) -> Vec<Self> {
        let mut set = Set::default();
        let mut changed: Vec<usize> = from.into_iter().filter_map(|first| set.add(first)).collect();
        while bound.is_none() && !changed.is_empty() {
            changed.sort_unstable();
            changed.dedup();
            for place in std::mem::take(&mut changed) {
                let (from, next) = (set.all[place], states.next(set.all[place].state).iter());
                changed.extend(next.filter_map(|state| set.add(Self { state: *state, ..from })));
            }
        }
        let Some(Bound { turns, steps_in_a_turn }) = bound else { return set.all };
        for turn in 0..turns {
            let first = set.all.iter().filter(|possible| possible.turns == turn);
            let mut front: Vec<Id> = first.map(|possible| possible.state).collect();
            let mut seen: HashSet<Id> = front.iter().copied().collect();
            for _ in 0..steps_in_a_turn {
                for from in std::mem::take(&mut front) {
                    front.extend(states.next(from).iter().filter(|state| seen.insert(**state)));
                }
                if front.is_empty() {
                    break;
                }
                for state in &front {
                    set.add(Self { state: *state, turns: turn + 1 });
                }
            }
        }
        set.all
    }
}
