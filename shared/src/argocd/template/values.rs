//! Sprig's defaults, conversions, arithmetic and encodings, and Argo CD's YAML functions.

use base64::prelude::*;
use gotmpl::{Result, Value as Go};
use sha2::{Digest, Sha256};

use super::arguments::{Arguments, Register, failure, from_json, not_evaluated, printed, string, to_json};
use crate::{versions, yaml};

pub fn register(add: &mut Register) {
    add("default", |a| Ok(a.0.get(1).filter(|given| given.is_truthy()).unwrap_or(a.any(0)?).clone()));
    add("empty", |a| Ok(Go::Bool(!a.any(0)?.is_truthy())));
    add("coalesce", |a| Ok(a.0.iter().find(|value| value.is_truthy()).cloned().unwrap_or(Go::Nil)));
    add("all", |a| Ok(Go::Bool(a.0.iter().all(Go::is_truthy))));
    add("any", |a| Ok(Go::Bool(a.0.iter().any(Go::is_truthy))));
    add("ternary", |a| a.any(usize::from(!a.flag(2)?)).cloned());
    add("fail", |a| Err(failure(a.text(0)?)));
    add("deepEqual", |a| Ok(Go::Bool(a.any(0)? == a.any(1)?)));
    add("kindOf", |a| Ok(string(kind(a.any(0)?))));
    add("kindIs", |a| Ok(Go::Bool(a.text(0)? == kind(a.any(1)?))));

    add("toString", |a| Ok(string(printed(a.any(0)?))));
    add("int int64", |a| Ok(Go::Int(integer(a.any(0)?))));
    add("atoi", |a| Ok(Go::Int(a.text(0)?.parse().unwrap_or(0))));
    add("float64", |a| Ok(Go::Float(a.any(0)?.to_string().parse().unwrap_or(0.0))));
    add("add", |a| arithmetic(a, i64::checked_add));
    add("add1", |a| Ok(Go::Int(integer(a.any(0)?).wrapping_add(1))));
    add("sub", |a| arithmetic(a, i64::checked_sub));
    add("mul", |a| arithmetic(a, i64::checked_mul));
    add("div", |a| arithmetic(a, i64::checked_div));
    add("mod", |a| arithmetic(a, i64::checked_rem));
    add("max", |a| arithmetic(a, |x, y| Some(x.max(y))));
    add("min", |a| arithmetic(a, |x, y| Some(x.min(y))));

    add("b64enc", |a| Ok(string(BASE64_STANDARD.encode(a.text(0)?))));
    add("b64dec", |a| {
        let bytes = BASE64_STANDARD.decode(a.text(0)?).map_err(|_| not_evaluated("b64dec of invalid input"))?;
        Ok(string(String::from_utf8_lossy(&bytes)))
    });
    add("sha256sum", |a| Ok(string(hex::encode(Sha256::digest(a.text(0)?)))));
    add("toJson mustToJson", |a| Ok(string(html_safe(&to_json(a.any(0)?).to_string()))));
    add("toPrettyJson mustToPrettyJson", |a| Ok(string(html_safe(&format!("{:#}", to_json(a.any(0)?))))));
    add("toRawJson mustToRawJson", |a| Ok(string(to_json(a.any(0)?).to_string())));
    add("fromJson", |a| Ok(from_json(&serde_json::from_str(a.text(0)?).unwrap_or_default())));
    add("mustFromJson", |a| Ok(from_json(&serde_json::from_str(a.text(0)?).map_err(failure)?)));
    add("toYaml", |a| Ok(string(yaml::to_string(&to_json(a.any(0)?)).trim_end_matches('\n'))));
    add("fromYaml fromYamlArray", |a| Ok(from_json(&yaml::parse(a.text(0)?).map_err(failure)?)));
    add("semverCompare", |a| {
        let range = versions::Range::parse(a.text(0)?).ok_or_else(|| not_evaluated("that version range"))?;
        Ok(Go::Bool(range.contains(&versions::parse(a.text(1)?).ok_or_else(|| failure("invalid semantic version"))?)))
    });
}

fn kind(value: &Go) -> &'static str {
    match value {
        Go::Bool(_) => "bool",
        Go::Int(_) | Go::Uint(_) => "int",
        Go::Float(_) => "float64",
        Go::String(_) => "string",
        Go::List(_) => "slice",
        Go::Map(_) => "map",
        _ => "invalid",
    }
}

/// Sprig reads anything as a number, and as 0 what is none.
fn integer(value: &Go) -> i64 {
    match value {
        Go::Bool(flag) => i64::from(*flag),
        Go::Float(number) => *number as i64,
        Go::String(text) => text.parse().unwrap_or(0),
        other => other.as_int().unwrap_or(0),
    }
}

fn arithmetic(a: Arguments, operation: fn(i64, i64) -> Option<i64>) -> Result<Go> {
    let result = a.0.iter().skip(1).map(integer).try_fold(integer(a.any(0)?), operation);
    result.map(Go::Int).ok_or_else(|| failure("division by zero, or overflow"))
}

fn html_safe(json: &str) -> String {
    json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
}
