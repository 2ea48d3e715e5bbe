//! Seeded properties of what the suite parses itself. A failure names its seed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use gitops_shared::argocd::glob::{Dialect, Glob};
use gitops_shared::argocd::{SyncWindow, repository_key};
use gitops_shared::config::Config;
use gitops_shared::object::typed;
use gitops_shared::onboard::Names;
use gitops_shared::report::plain;
use gitops_shared::yaml::{self, Outline};
use gitops_shared::{cli, versions, words};
use serde_json::{Value, json};

fn for_each_seed(seeds: u64, property: impl Fn(&mut Rng)) {
    for seed in 0..seeds {
        assert!(catch_unwind(AssertUnwindSafe(|| property(&mut Rng::with_seed(seed)))).is_ok(), "seed {seed}");
    }
}

/// Pieces that mean something to one parser or another.
fn noise(random: &mut Rng) -> String {
    const PIECES: [&str; 48] = [
        "a",
        "b-1",
        "é",
        "🌊",
        " ",
        "  ",
        "\n",
        "\r\n",
        "\t",
        "\0",
        "\u{1b}[31m",
        "\u{feff}",
        "---",
        "- ",
        ": ",
        ":",
        "#",
        "&a ",
        "*a",
        "*",
        "**",
        "?",
        "[",
        "]",
        "{",
        "}",
        ",",
        "'",
        "\"",
        "\\",
        "|",
        ">",
        "/",
        "..",
        ".",
        "@",
        "://",
        "git",
        "0",
        "1.2",
        "99999999999999999999",
        "h",
        "~",
        "^",
        "!",
        "version: 1\n",
        "kind: A\n",
        "items:",
    ];
    (0..random.usize(..14)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
}

fn value(random: &mut Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => noise(random).replace(['\0', '\u{feff}'], "").into(),
        1 => random.i32(..).into(),
        2 => random.bool().into(),
        3 => (0..random.usize(..4)).map(|_| value(random, depth - 1)).collect(),
        _ => (0..random.usize(..4)).map(|index| (format!("key{index}"), value(random, depth - 1))).collect(),
    }
}

#[test]
fn no_text_makes_a_parser_panic_or_reaches_the_terminal_as_an_escape() {
    for_each_seed(1500, |random| {
        let (text, other) = (noise(random), noise(random));
        _ = (
            yaml::objects(&text, "a"),
            Outline::of(&text).line_of(1, &yaml::pointer_steps(&other)),
            Config::parse(&text, "a".into(), "a".into()),
        );
        _ = (
            repository_key(&text),
            cli::duration(&text),
            versions::Range::of_revision(&text).map(|range| range.highest([other.as_str()]).is_some()),
        );
        _ = [Dialect::Anywhere, Dialect::Doublestar, Dialect::Pathspec, Dialect::Segments]
            .map(|dialect| Glob::new(&text, dialect).is_match(&other));
        _ = typed::<SyncWindow>(&json!({"kind": "deny", "schedule": text, "duration": other}))
            .map(|window| window.is_active(jiff::Timestamp::UNIX_EPOCH));
        _ = Names::new(vec![text.chars().take(2).collect()]).map(|names| names.patterns(&other));
        assert!(!plain(&words::brief(&text, 9)).contains(char::is_control));
    });
}

#[test]
fn documents_come_back_whole_each_with_its_line_however_the_file_is_saved() {
    for_each_seed(400, |random| {
        let objects: Vec<Value> = (0..random.usize(1..4)).map(|index| json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": format!("n{index}")}, "spec": value(random, 3)})).collect();
        let mut text = String::new();
        for object in &objects {
            text += ["---\n", "--- # next\n\n", "---\n# nothing\n---\n"][random.usize(..3)];
            text += &if random.bool() {
                yaml::to_string(object)
            } else {
                format!(
                    "apiVersion: v1\nkind: A\nmetadata: {}\nspec: {}\n",
                    object["metadata"],
                    yaml::flow(&object["spec"])
                )
            };
        }
        let saved = [
            &b"\xef\xbb\xbf"[..random.usize(..2) * 3],
            text.replace('\n', ["\n", "\r\n"][random.usize(..2)]).as_bytes(),
        ]
        .concat();
        let (read, lines): (Vec<Value>, Vec<u32>) =
            yaml::objects(&yaml::decode(&saved), "a").unwrap().into_iter().unzip();
        assert_eq!(read, objects, "{text}");
        assert!(lines.iter().all(|line| text.lines().nth(*line as usize - 1) == Some("apiVersion: v1")));
    });
}

#[test]
fn a_pointer_names_the_steps_that_it_was_made_of() {
    for_each_seed(500, |random| {
        let steps: Vec<String> = (0..random.usize(..4)).map(|_| noise(random)).collect();
        assert_eq!(yaml::pointer_steps(&yaml::pointer_of(&steps)), steps);
    });
}

#[test]
fn every_spelling_of_a_url_has_one_key_and_shows_no_password() {
    for_each_seed(300, |random| {
        let word = |random: &mut Rng| (0..random.usize(2..8)).map(|_| random.lowercase()).collect::<String>();
        let (host, path) = (format!("{}.example.com", word(random)), format!("{}/{}", word(random), word(random)));
        let end = ["", ".git", "/", ".git/"][random.usize(..4)];
        for url in [
            format!("https://{host}/{path}{end}"),
            format!("git@{host}:{path}{end}"),
            format!("ssh://git@{host}:22/{path}{end}"),
            format!("https://me:PLANTED@{host}/{path}{end}"),
        ] {
            assert_eq!(repository_key(&url), format!("{host}/{path}"));
            assert!(!plain(&url).contains("PLANTED"));
        }
    });
}

#[test]
fn a_duration_is_the_sum_of_its_parts() {
    for_each_seed(300, |random| {
        let (days, hours, minutes, seconds) =
            (random.u64(..400), random.u64(..100), random.u64(..100), random.u64(..100));
        assert_eq!(
            cli::duration(&format!("{days}d{hours}h{minutes}m{seconds}s")).unwrap().as_secs(),
            ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        );
    });
}
