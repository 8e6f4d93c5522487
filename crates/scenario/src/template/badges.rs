//! `wrong_badges()`: checks a user's unread counts against the posts that the run made.

use std::collections::HashMap;

use minijinja::value::Kwargs;
use minijinja::{Error, Value, context};

use super::arguments::{read, refuse};
use super::text_of;
use crate::units;

/// How many of the posts in each room have a time of at most `until`. Each poster gives a list of
/// `[room, time]`.
fn posts_until(posters: &Value, until: f64) -> Result<HashMap<String, i64>, Error> {
    let mut counts = HashMap::new();
    for poster in posters.try_iter()? {
        for post in poster.try_iter()? {
            if f64::try_from(post.get_item_by_index(1)?)? <= until {
                *counts.entry(text_of(&post.get_item_by_index(0)?).into_owned()).or_default() += 1;
            }
        }
    }
    Ok(counts)
}

/// Pairs a list of rooms with a list of their counts.
fn badges(both: &Value) -> Result<Vec<(String, Value)>, Error> {
    let [rooms, counts] = [0, 1].map(|index| read(&both.get_item_by_index(index)?, units::list));
    let (rooms, counts) = (rooms?, counts?);
    if rooms.len() != counts.len() {
        let (rooms, counts) = (rooms.len(), counts.len());
        return Err(refuse(format!("{rooms} rooms came with {counts} unread counts")));
    }
    Ok(rooms.iter().map(|room| text_of(room).into_owned()).zip(counts).collect())
}

/// A badge must count what was unread `before`, and every post that was `done` when the user
/// `asked`. It may also count those that had `begun` when the user was `answered`.
pub(super) fn wrong_badges(options: Kwargs) -> Result<Vec<Value>, Error> {
    let said: HashMap<_, _> = badges(&options.get("said")?)?.into_iter().collect();
    let sure = posts_until(&options.get("done")?, options.get("asked")?)?;
    let possible = posts_until(&options.get("begun")?, options.get("answered")?)?;
    let before = badges(&options.get("before")?)?;
    options.assert_all_used()?;
    let mut wrong = Vec::new();
    for (place, (room, count)) in before.into_iter().enumerate() {
        let count = read(&count, units::integer)?;
        let [least, most] = [&sure, &possible].map(|posts| count + posts.get(&room).unwrap_or(&0));
        let said = said.get(&room).filter(|it| !it.is_none()).cloned().unwrap_or(0.into());
        if !units::integer(&said).is_ok_and(|said| (least..=most).contains(&said)) {
            let right = match most - least {
                0 => least.to_string(),
                1 => format!("{least} or {most}"),
                _ => format!("from {least} to {most}"),
            };
            wrong.push(context! { place, room, said, right });
        }
    }
    Ok(wrong)
}
