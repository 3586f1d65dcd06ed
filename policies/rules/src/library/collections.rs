//! Kubernetes' functions over lists and sets that the `cel` crate lacks.

use std::cmp::Ordering;

use cel::{
    Env, ExecutionError,
    common::{
        types::{CelBool, CelInt, CelList, LIST_TYPE},
        value::{CowVal, Val},
    },
};

use super::{Arguments, Declared, Returned, refuse};

pub const FUNCTIONS: &[&str] =
    &["isSorted", "max", "min", "sum", "sets.contains", "sets.equivalent", "sets.intersects"];

pub fn declare(env: &mut Env) -> Declared {
    let mut method = |name, function| env.add_member_overload(name, name, LIST_TYPE, Vec::new(), function);
    method("isSorted", is_sorted)?;
    method("max", |arguments| extreme(&arguments, "max", Ordering::Greater))?;
    method("min", |arguments| extreme(&arguments, "min", Ordering::Less))?;
    method("sum", sum)?;

    let mut of_sets = |name, function| env.add_overload(name, name, vec![LIST_TYPE, LIST_TYPE], function);
    of_sets("sets.contains", |arguments| sets(&arguments, contains))?;
    of_sets("sets.equivalent", |arguments| {
        sets(&arguments, |one, other| contains(one, other) && contains(other, one))
    })?;
    of_sets("sets.intersects", |arguments| sets(&arguments, |one, other| other.iter().any(|item| one.contains(item))))
}

type Items<'v> = [Box<dyn Val + 'v>];

fn items<'a, 'v>(arguments: &'a Arguments<'_, 'v>, index: usize) -> Result<&'a Items<'v>, ExecutionError> {
    let list = arguments.get(index).and_then(|argument| argument.downcast_ref::<CelList<'v>>());
    list.map(CelList::inner).ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn compare(one: &dyn Val, other: &dyn Val, function: &str) -> Result<Ordering, ExecutionError> {
    one.as_comparer().ok_or_else(|| refuse(function))?.compare(other)
}

#[expect(clippy::needless_pass_by_value, reason = "the signature of every CEL function")]
fn is_sorted<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    for pair in items(&arguments, 0)?.windows(2) {
        if compare(&*pair[0], &*pair[1], "isSorted")? == Ordering::Greater {
            return Ok(CowVal::owned(CelBool::from(false)));
        }
    }
    Ok(CowVal::owned(CelBool::from(true)))
}

fn extreme<'b, 'v>(arguments: &Arguments<'b, 'v>, function: &str, wanted: Ordering) -> Returned<'b, 'v> {
    let (mut best, rest) = items(arguments, 0)?.split_first().ok_or_else(|| refuse(function))?;
    for item in rest {
        if compare(&**item, &**best, function)? == wanted {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

#[expect(clippy::needless_pass_by_value, reason = "the signature of every CEL function")]
fn sum<'b, 'v>(arguments: Arguments<'b, 'v>) -> Returned<'b, 'v> {
    let Some((first, rest)) = items(&arguments, 0)?.split_first() else { return Ok(CowVal::owned(CelInt::from(0))) };
    // Strings and lists can be added too, but only numbers can also be subtracted.
    first.as_subtractor().ok_or_else(|| refuse("sum"))?;
    let mut total = first.clone();
    for item in rest {
        let next = total.as_adder().ok_or_else(|| refuse("sum"))?.add(&**item)?.into_owned();
        total = next;
    }
    Ok(CowVal::Owned(total))
}

fn sets<'b, 'v>(arguments: &Arguments<'b, 'v>, relation: fn(&Items<'v>, &Items<'v>) -> bool) -> Returned<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(relation(items(arguments, 0)?, items(arguments, 1)?))))
}

fn contains<'v>(one: &Items<'v>, other: &Items<'v>) -> bool {
    other.iter().all(|item| one.contains(item))
}
