//! Sprig's functions on lists and dictionaries. Those that change one in place are left out.

use gotmpl::{Result, Value as Go};

use super::arguments::{Arguments, Dictionary, Register, dictionary, failure, list, string};

pub fn register(add: &mut Register) {
    add("list tuple", |a| Ok(list(a.0.iter().cloned())));
    add("first mustFirst", |a| Ok(a.list(0)?.first().cloned().unwrap_or(Go::Nil)));
    add("last mustLast", |a| Ok(a.list(0)?.last().cloned().unwrap_or(Go::Nil)));
    add("rest mustRest", |a| Ok(list(a.list(0)?.iter().skip(1).cloned())));
    add("initial mustInitial", |a| {
        Ok(list(a.list(0)?.split_last().map_or(&[][..], |(_, initial)| initial).iter().cloned()))
    });
    add("append push mustAppend mustPush", |a| Ok(list(a.list(0)?.iter().chain([a.any(1)?]).cloned())));
    add("prepend mustPrepend", |a| Ok(list([a.any(1)?].into_iter().chain(a.list(0)?).cloned())));
    add("concat", |a| Ok(list((0..a.0.len()).map(|index| a.list(index)).collect::<Result<Vec<_>>>()?.concat())));
    add("reverse mustReverse", |a| Ok(list(a.list(0)?.iter().rev().cloned())));
    add("uniq mustUniq", |a| {
        let items = a.list(0)?;
        Ok(list(
            items
                .iter()
                .enumerate()
                .filter(|(index, item)| !items[..*index].contains(item))
                .map(|(_, item)| item.clone()),
        ))
    });
    add("without mustWithout", |a| Ok(list(a.list(0)?.iter().filter(|item| !a.0[1..].contains(item)).cloned())));
    add("compact mustCompact", |a| Ok(list(a.list(0)?.iter().filter(|item| item.is_truthy()).cloned())));
    add("has mustHas", |a| Ok(Go::Bool(!matches!(a.any(1)?, Go::Nil) && a.list(1)?.contains(a.any(0)?))));
    add("slice mustSlice", |a| {
        let items = a.list(0)?;
        let bound = |index, default| if a.0.len() > index { a.size(index) } else { Ok(default) };
        Ok(list(
            items
                .get(bound(1, 0)?..bound(2, items.len())?)
                .ok_or_else(|| failure("slice bounds out of range"))?
                .iter()
                .cloned(),
        ))
    });
    add("toStrings", |a| Ok(list(a.list(0)?.iter().map(|item| string(item.to_string())))));
    add("sortAlpha", |a| {
        let mut texts: Vec<String> = a.list(0)?.iter().map(Go::to_string).collect();
        texts.sort();
        Ok(list(texts.into_iter().map(string)))
    });
    add("until", |a| Ok(list((0..).take(a.size(0)?).map(Go::Int))));

    add("dict", |a| {
        Ok(dictionary(
            a.0.chunks(2).map(|pair| (pair[0].to_string().into(), pair.get(1).cloned().unwrap_or_else(|| string("")))),
        ))
    });
    add("get", |a| Ok(a.dictionary(0)?.get(a.text(1)?).cloned().unwrap_or_else(|| string(""))));
    add("hasKey", |a| Ok(Go::Bool(a.dictionary(0)?.contains_key(a.text(1)?))));
    add("keys", |a| Ok(list(dictionaries(a, 0)?.into_iter().flat_map(|map| map.keys().map(string)))));
    add("values", |a| Ok(list(a.dictionary(0)?.values().cloned())));
    add("pluck", |a| {
        let key = a.text(0)?;
        Ok(list(dictionaries(a, 1)?.into_iter().filter_map(|map| map.get(key).cloned())))
    });
    add("pick", |a| filtered(a, true));
    add("omit", |a| filtered(a, false));
    add("dig", dig);
    add("deepCopy mustDeepCopy", |a| a.any(0).cloned());
    add("merge mustMerge", |a| merged(a, false));
    add("mergeOverwrite mustMergeOverwrite", |a| merged(a, true));
}

fn dictionaries(a: Arguments<'_>, from: usize) -> Result<Vec<&Dictionary>> {
    (from..a.0.len()).map(|index| a.dictionary(index)).collect()
}

fn filtered(a: Arguments, keep_named: bool) -> Result<Go> {
    let is_named = |key: &str| a.0.iter().skip(1).any(|name| name.as_str() == Some(key));
    Ok(dictionary(a.dictionary(0)?.clone().into_iter().filter(|(key, _)| is_named(key) == keep_named)))
}

/// `dig KEY… DEFAULT DICTIONARY`.
fn dig(a: Arguments) -> Result<Go> {
    let [keys @ .., default, root] = a.0 else { return Err(failure("dig needs at least three arguments")) };
    let mut found = root;
    for index in 0..keys.len() {
        match Arguments(std::slice::from_ref(found)).dictionary(0)?.get(a.text(index)?) {
            Some(next) => found = next,
            None => return Ok(default.clone()),
        }
    }
    Ok(found.clone())
}

fn merged(a: Arguments, overwrite: bool) -> Result<Go> {
    fn merge(into: &mut Dictionary, from: &Dictionary, overwrite: bool) {
        for (key, new) in from {
            match (into.get_mut(key), new) {
                (Some(Go::Map(old)), Go::Map(new)) => merge(std::sync::Arc::make_mut(old), new, overwrite),
                (Some(old), _) if old.is_truthy() && !overwrite => {}
                _ => drop(into.insert(key.clone(), new.clone())),
            }
        }
    }
    let mut result = a.dictionary(0)?.clone();
    dictionaries(a, 1)?.into_iter().for_each(|next| merge(&mut result, next, overwrite));
    Ok(dictionary(result))
}
