use serde_json::json;

use super::*;
use crate::yaml::pointer_steps;

const FILE: &str = "\
# The shop.
spec:
  replicas: 2 # enough
  image: 'shop:1'
  ports: [80, 443]
  empty:
  env:
  - name: A
    value: \"1\"
  # B is optional.
  - name: B
  script: |
    one
    two

status: {}
";

fn edited(edit: impl FnOnce(&mut Editor) -> Result<()>) -> String {
    let mut editor = Editor::open(FILE.as_bytes()).unwrap();
    edit(&mut editor).unwrap();
    editor.text
}

#[test]
fn setting_a_field_changes_that_field_alone() {
    for (pointer, value, old, new) in [
        ("/spec/replicas", json!(5), "2 # enough", "5 # enough"),
        ("/spec/image", json!("shop:2"), "'shop:1'", "'shop:2'"),
        ("/spec/env/0/value", json!("2"), "\"1\"", "\"2\""),
        ("/spec/env/1/name", json!("true"), "name: B", "name: \"true\""),
        ("/spec/ports/2", json!(8080), "443]", "443, 8080]"),
        ("/spec/env/1/value", json!("x"), "name: B\n", "name: B\n    value: x\n"),
        ("/spec/env/2", json!({"name": "C"}), "name: B\n", "name: B\n  - name: C\n"),
        ("/spec/empty/a", json!(1), "empty:\n", "empty:\n    a: 1\n"),
        ("/spec/script", json!("three\nfour\n"), "one\n    two", "three\n    four"),
        ("/spec/new/deep", json!(true), "two\n", "two\n  new:\n    deep: true\n"),
        ("/status/phase", json!("a, b"), "{}", "{phase: \"a, b\"}"),
    ] {
        assert_eq!(
            edited(|editor| editor.set(2, &pointer_steps(pointer), &value)),
            FILE.replace(old, new),
            "{pointer}"
        );
    }
}

#[test]
fn removing_a_field_takes_its_lines_alone() {
    for (pointer, old, new) in [
        ("/spec/replicas", "  replicas: 2 # enough\n", ""),
        ("/spec/env/0", "  - name: A\n    value: \"1\"\n", ""),
        ("/spec/env/0/name", "name: A\n    ", ""),
        ("/spec/ports/0", "80, ", ""),
        ("/spec/ports/1", ", 443", ""),
    ] {
        assert_eq!(edited(|editor| editor.remove(2, &pointer_steps(pointer))), FILE.replace(old, new), "{pointer}");
    }
}

#[test]
fn an_edit_that_would_reach_through_an_anchor_is_refused() {
    let mut editor = Editor::open(b"a: &shared {x: 1}\nb: *shared\n").unwrap();
    assert!(editor.set(1, &pointer_steps("/a/x"), &json!(2)).is_err());
    assert_eq!(editor.text(), "a: &shared {x: 1}\nb: *shared\n");
}

/// A file with a list or map of members, in a style that the seed chooses.
fn generated(random: &mut fastrand::Rng) -> (String, Vec<String>) {
    let pad = " ".repeat(random.usize(1..5));
    let quote = ["", "'", "\""][random.usize(..3)];
    let names: Vec<String> = (0..random.usize(1..5)).map(|n| format!("{quote}m-{n}{quote}")).collect();
    let chosen = random.usize(..names.len());
    let mut lines = |entry: &dyn Fn(&String) -> String| -> String {
        names
            .iter()
            .map(|name| format!("{}{}\n", entry(name), ["", " # größe - x", "\n", "\n# - note"][random.usize(..4)]))
            .collect()
    };
    let styles = [
        format!("\n{}", lines(&|name| format!("{pad}- {name}"))),
        format!("\n{}", lines(&|name| format!("- name: {name}\n  tags: [a, b]"))),
        format!("\n{}", lines(&|name| format!("{pad}-\n{pad}  name: {name}"))),
        format!(" [{}]\n", names.join(", ")),
        format!(" [\n{}  ]\n", lines(&|name| format!("  {{name: {name}}},"))),
        format!("\n{}", lines(&|name| format!("{pad}{name}:\n{pad}  size: 1"))),
    ];
    let style = random.usize(..styles.len());
    let mut text =
        format!("# head\nfirst: 1\n---\nmembers:{}{}", styles[style], ["", "last: x\n", "last: x"][random.usize(..3)]);
    if random.bool() {
        text = text.replace('\n', "\r\n");
    }
    let step = if style == 5 { format!("m-{chosen}") } else { chosen.to_string() };
    (format!("{}{text}", ["", "\u{feff}"][random.usize(..2)]), vec!["members".into(), step])
}

#[test]
fn copying_an_entry_inserts_one_run_of_bytes_and_keeps_all_others() {
    for seed in 0..2000 {
        let (before, path) = generated(&mut fastrand::Rng::with_seed(seed));
        let mut editor = Editor::open(before.as_bytes()).unwrap();
        editor
            .copy_entry(1, &path, |entry| entry.replace("m-", "new-"))
            .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{before}"));
        let after = editor.into_bytes();
        let prefix = before.bytes().zip(&after).take_while(|(old, new)| old == *new).count();
        assert!(after.ends_with(&before.as_bytes()[prefix..]), "seed {seed}");
        let after = String::from_utf8(after).unwrap();
        assert_eq!(after.matches("new-").count(), 1, "seed {seed}");
        assert!(!before.contains('\r') || !after.replace("\r\n", "").contains('\n'), "seed {seed}: mixed line ends");
    }
}

#[test]
fn damaged_files_are_refused_or_edited_without_a_panic() {
    let mut edited = 0;
    for seed in 0..3000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (text, path) = generated(random);
        let mut chars: Vec<char> = text.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..chars.len());
            chars[at] = random.choice("-:[]{}#&*|>'\" \n\tü".chars().collect::<Vec<_>>()).unwrap();
        }
        let text: String = chars.into_iter().collect();
        let mut editor = Editor::open(text.as_bytes()).unwrap();
        let outcome = match seed % 3 {
            0 => editor.copy_entry(1, &path, |entry| entry.replace("m-", "new-")),
            1 => editor.remove(4, &path),
            _ => editor.set(4, &path, &json!({"k": "v"})),
        };
        edited += usize::from(outcome.is_ok());
        assert!(
            outcome.is_ok() || editor.into_bytes() == text.as_bytes(),
            "seed {seed}: a refused edit changed the file"
        );
    }
    assert!(edited > 500, "only {edited} edits were tried to the end");
}

#[test]
fn with_mixed_line_ends_each_old_line_keeps_its_own() {
    for before in ["- a\n- b\r\n", "- a\r\n- b\n"] {
        let mut editor = Editor::open(before.as_bytes()).unwrap();
        editor.copy_entry(0, &["0".into()], |entry| entry.replace('a', "c")).unwrap();
        let (first, second) = before.split_at(before.find("- b").unwrap());
        assert_eq!(editor.text(), format!("{first}{}{second}", first.replace('a', "c")));
    }
}
