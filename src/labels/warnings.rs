//! Warnings about a label that is probably not what its user thinks.

use foldhash::HashMap;

use super::roles::Role;
use crate::data::warnings::{is_blank, stored_numbers};

/// Says that a text label's classes look like numbers, a missing value, or one class spelled twice.
/// Classes that look like numbers get no warning if the objective was `given`.
pub(super) fn odd_classes(label: &Role, classes: &[String], given: bool) -> Option<String> {
    let classes = || classes.iter().map(String::as_str);
    if let Some(numbers) = stored_numbers(classes()).filter(|_| !given) {
        return Some(format!(
            "{label} holds {numbers}, and is trained as classes: cast it to a number to regress \
             it, or give the objective 'multi:softprob' if they are classes"
        ));
    }
    // "None" is as often a class as a blank.
    if let Some(blank) = classes().find(|c| is_blank(c) && !c.eq_ignore_ascii_case("none")) {
        return Some(format!(
            "{label} has the value '{blank}', which is trained as a class: make it NULL if it \
             stands for a missing label"
        ));
    }
    let mut seen = HashMap::default();
    classes().find_map(|class| {
        let twin = seen.insert(class.trim().to_lowercase(), class)?;
        Some(format!(
            "{label} has the values '{twin}' and '{class}', which are trained as different \
             classes: spell them alike if they are one"
        ))
    })
}
