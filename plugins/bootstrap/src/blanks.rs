//! A step's inputs: values that git must not hold, which take the place of the text "(input NAME)".

use std::collections::{BTreeMap, BTreeSet};

use gitops_shared::config::InputSource;
use gitops_shared::{Error, Result};
use serde_json::Value;

use crate::session::Session;
use crate::steps::as_meant;

#[derive(Clone, Copy)]
pub struct Blanks<'a> {
    pub session: &'a Session<'a>,
    pub sources: &'a BTreeMap<String, InputSource>,
}

pub fn blank(name: &str) -> String {
    format!("(input {name})")
}

fn name_in(text: &str) -> Option<&str> {
    let name = text.strip_prefix("(input ")?.strip_suffix(')')?;
    name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)).then_some(name)
}

fn blanks_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => name_in(text).map(|_| text.as_str()).into_iter().collect(),
        Value::Array(items) => items.iter().flat_map(blanks_in).collect(),
        Value::Object(map) => map.values().flat_map(blanks_in).collect(),
        _ => Vec::new(),
    }
}

impl Blanks<'_> {
    /// One for each input that is missing, so that all can be supplied at once.
    pub fn gaps(self, value: &Value) -> Vec<Error> {
        let blanks: BTreeSet<&str> = blanks_in(value).into_iter().collect();
        blanks.into_iter().filter_map(|blank| self.filled_text(blank).err()).collect()
    }

    /// Fails where an input is missing, since writing without it would strip the live value.
    pub fn filled(self, value: &Value) -> Result<Value> {
        Ok(match value {
            Value::String(text) => self.filled_text(text)?.into(),
            Value::Array(items) => items.iter().map(|item| self.filled(item)).collect::<Result<_>>()?,
            Value::Object(map) => Value::Object(
                map.iter().map(|(key, value)| Ok((key.clone(), self.filled(value)?))).collect::<Result<_>>()?,
            ),
            other => other.clone(),
        })
    }

    pub fn filled_text(self, text: &str) -> Result<String> {
        let Some(name) = name_in(text) else { return Ok(text.to_owned()) };
        let lacking = |why: String| Error::failed(format!("it needs the input {name}, {why}"));
        let value = match self.sources.get(name) {
            None => {
                return Err(lacking("which its `inputs` do not list".into())
                    .hint(format!("add `inputs: {{{name}: {{env: {name}}}}}` to the step")));
            }
            Some(InputSource::Env(variable)) => std::env::var(variable).map_err(|_| {
                lacking(format!("and the variable {variable} is not set"))
                    .hint(format!("export {variable}, or leave the step out with --skip"))
            })?,
            Some(InputSource::File(file)) => {
                let path = self.session.existing_path(file)?;
                let bytes = std::fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?;
                String::from_utf8(as_meant(bytes)).map_err(|_| lacking(format!("and {file} is not text")))?
            }
        };
        if value.is_empty() { Err(lacking("and that is empty".into())) } else { Ok(value) }
    }
}
